/* routes.h: the table that both dispatches requests and writes /openapi.json. */
#pragma once

#include "server/exchange.h"
#include "service/programs/kernels.h"

enum {
    AN_PUBLIC = 1,    /* needs no key */
    AN_WORKS = 2,     /* brings new work, so it is refused while draining */
    AN_BINARY_IN = 4, /* its body may be other than JSON, so it parses that itself */
    AN_BINARY_OUT = 8,
    AN_ACCEPTS = 16, /* it answers 202 */
    AN_CHATS = 32,   /* its body follows another's protocol, and parts of it are passed on whole */
    AN_STREAMS = 64,
    AN_SLASHES = 128,    /* its last parameter takes the rest of the path */
    AN_MAY_REFUSE = 256, /* with 422, though it brings no work */
};

/* Writes the reply, or fails. */
typedef an_code an_answer_fn(an_exchange *x);

struct an_route {
    const char *method; /* NULL ends the table */
    const char *path;   /* with {parameters} */
    an_answer_fn *answer;
    const char *id, *summary;
    const char *request, *response; /* schemas in the folder openapi; with no response, it gives a file */
    unsigned traits;
    const char *formats; /* what ?format= may be, between spaces */
    const char *query;   /* its other parameters, likewise */
};

extern const an_route an_routes[];

/* Sets the route and the path's parameters. */
an_code an_find_route(an_exchange *x, const char *method, const char *path);
/* Adds one parameter, as it was sent, to `query`. */
an_code an_read_parameter(an_exchange *x, const char *name, const char *value);
an_code an_build_openapi(an_server *server, an_error *error);
/* A new reference, or NULL if memory ran out. */
json_t *an_tailscale_status(an_server *server);

/* kernel_routes.c. Those for a kernel also serve a model. */
typedef an_code an_kernel_answer_fn(an_exchange *x, an_kernel *kernel);
/* Holds the kernel that the path names while `answer` runs. */
an_code an_with_kernel(an_exchange *x, an_catalog catalog, an_kernel_answer_fn *answer);
an_answer_fn an_post_kernel, an_post_model, an_list_kernels, an_get_kernel, an_delete_kernel, an_reset_kernel;
an_answer_fn an_post_eval, an_post_async, an_post_batch, an_get_submission, an_delete_submission;
/* pipeline_routes.c and compare_routes.c */
an_answer_fn an_post_pipeline, an_post_compare, an_post_diff;
/* store_routes.c */
an_answer_fn an_post_tensor, an_list_tensors, an_get_tensor, an_delete_tensor;
/* machine_routes.c */
an_answer_fn an_get_health, an_get_resources, an_get_openapi, an_get_metrics, an_post_flush;
/* Fails unless the server takes work. */
an_answer_fn an_check_ready;
/* workbench_routes.c and console_routes.c */
an_answer_fn an_post_lint, an_post_port, an_get_console;
/* The folder chat */
an_answer_fn an_post_chat_completion, an_post_completion, an_post_messages, an_post_count_tokens, an_post_ollama;
an_answer_fn an_get_ollama_tags, an_get_ollama_ps, an_post_ollama_show, an_get_ollama_version;
an_answer_fn an_list_language_models, an_get_language_model, an_post_load, an_post_unload, an_post_switch;
an_answer_fn an_get_settings, an_put_settings;
/* kserve_routes.c and kserve_infer.c */
an_answer_fn an_v2_server, an_v2_live, an_v2_ready, an_v2_model, an_v2_model_ready, an_v2_config, an_v2_stats;
an_answer_fn an_v2_index, an_v2_load, an_v2_unload, an_v2_infer;
