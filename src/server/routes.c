#include "server/routes.h"

#include "server/admin/console.h"
#include "server/admin/health.h"
#include "server/admin/openapi.h"
#include "server/admin/resources.h"
#include "server/admin/telemetry.h"
#include "server/anthropic/messages.h"
#include "server/anthropic/protocol.h"
#include "server/chat/models.h"
#include "server/chat/settings.h"
#include "server/compute/compare.h"
#include "server/compute/evaluate.h"
#include "server/compute/kernels.h"
#include "server/compute/pipeline.h"
#include "server/compute/store.h"
#include "server/compute/workbench.h"
#include "server/kserve/infer.h"
#include "server/kserve/metadata.h"
#include "server/kserve/models.h"
#include "server/kserve/protocol.h"
#include "server/ollama/generate.h"
#include "server/ollama/models.h"
#include "server/ollama/protocol.h"
#include "server/openai/completions.h"
#include "server/openai/protocol.h"

enum { INFERS = AN_ROUTE_WORKS | AN_ROUTE_BINARY_IN | AN_ROUTE_BINARY_OUT };
enum { GENERATES = AN_ROUTE_WORKS | AN_ROUTE_CHAT | AN_ROUTE_STREAMS };
#define ANY_FORMAT "data values ref"
#define KERNEL "/raw/kernels/{id}"
#define V2 "/v2/models/{name}"
#define V2_VERSION V2 "/versions/{version}"

/* Each row begins with its method, path, handler, operation id and summary. */
static const an_http_route ROUTES[] = {
    /* The server itself */
    {"GET", "/health", an_admin_health, "health", "Whether it takes work", .response = "Health",
     .traits = AN_ROUTE_PUBLIC},
    {"GET", "/openapi.json", an_admin_openapi, "openapi", "This document", .response = "Object",
     .traits = AN_ROUTE_PUBLIC},
    {"GET", "/v1/resources", an_admin_resources, "resources", "The machine, its settings and its load",
     .response = "Resources"},
    {"GET", "/metrics", an_admin_metrics, "metrics", "Figures, in Prometheus's text format", .traits = 0},
    {"POST", "/v1/telemetry/flush", an_admin_flush, "flushTelemetry",
     "Write out all telemetry, and perhaps finish the W&B run", .request = "Flush", .response = "Flushed"},
    {"GET", "/", an_admin_console, "console", "The web console", .traits = AN_ROUTE_PUBLIC},
    {"GET", "/console/{file}", an_admin_console, "consoleFile", "One of the console's files",
     .traits = AN_ROUTE_PUBLIC},

    /* OpenAI */
    {"POST", "/v1/chat/completions", an_openai_chat_completion, "chatCompletion", "Answer a chat, as OpenAI does",
     .request = "ChatRequest", .response = "Completion", .traits = GENERATES},
    {"POST", "/v1/completions", an_openai_completion, "completion", "Continue a text, as OpenAI does",
     .request = "CompletionRequest", .response = "Completion", .traits = GENERATES},

    /* Anthropic */
    {"POST", "/v1/messages", an_anthropic_messages, "messages", "Answer a chat, as Anthropic does",
     .request = "MessagesRequest", .response = "Message", .traits = GENERATES, .query = "beta"},
    {"POST", "/v1/messages/count_tokens", an_anthropic_count_tokens, "countTokens", "Count a prompt's tokens",
     .request = "ChatRequest", .response = "TokenCount", .traits = AN_ROUTE_WORKS | AN_ROUTE_CHAT, .query = "beta"},

    /* Ollama */
    {"POST", "/api/chat", an_ollama_chat, "ollamaChat", "Answer a chat, as Ollama does", .request = "OllamaRequest",
     .response = "OllamaReply", .traits = GENERATES},
    {"POST", "/api/generate", an_ollama_generate, "ollamaGenerate", "Answer a prompt, as Ollama does",
     .request = "OllamaRequest", .response = "OllamaReply", .traits = GENERATES},
    {"GET", "/api/tags", an_ollama_tags, "ollamaTags", "List the language models", .response = "OllamaModels"},
    {"GET", "/api/ps", an_ollama_ps, "ollamaRunning", "List those that are loaded", .response = "OllamaModels"},
    {"POST", "/api/show", an_ollama_show, "ollamaShow", "Describe one", .request = "OllamaRequest",
     .response = "Object", .traits = AN_ROUTE_CHAT},
    {"GET", "/api/version", an_ollama_version, "ollamaVersion", "The version of Ollama's protocol",
     .response = "Object"},

    /* Language models and the settings */
    {"GET", "/v1/models", an_chat_list_models, "listLanguageModels", "List the language models",
     .response = "LanguageModels", .query = "beta"},
    {"POST", "/v1/models/load", an_chat_load_model, "loadLanguageModel", "Load one", .request = "ModelName",
     .response = "LanguageModel", .traits = AN_ROUTE_WORKS},
    {"POST", "/v1/models/unload", an_chat_unload_model, "unloadLanguageModel",
     "Unload one, once its requests have ended", .request = "ModelName", .response = "LanguageModel",
     .traits = AN_ROUTE_MAY_REFUSE},
    {"POST", "/v1/models/switch", an_chat_switch_model, "switchLanguageModel", "Load one in place of the default",
     .request = "ModelName", .response = "LanguageModel", .traits = AN_ROUTE_WORKS},
    {"GET", "/v1/models/{name}", an_chat_get_model, "getLanguageModel", "Describe one", .response = "LanguageModel",
     .traits = AN_ROUTE_SLASHES | AN_ROUTE_CHAT},
    {"GET", "/v1/settings", an_chat_get_settings, "getSettings", "The default model, and the backends for chat",
     .response = "Settings"},
    {"PUT", "/v1/settings", an_chat_put_settings, "putSettings", "Validate, save and apply them",
     .request = "NewSettings", .response = "Settings", .traits = AN_ROUTE_WORKS},

    /* The compute API */
    {"POST", "/mil/lint", an_compute_lint, "lint", "List what is wrong with a program", .request = "LintRequest",
     .response = "Lint", .traits = AN_ROUTE_WORKS},
    {"POST", "/mil/port", an_compute_port, "port", "Rewrite a program for another opset", .request = "PortRequest",
     .response = "Ported", .traits = AN_ROUTE_WORKS},

    {"POST", "/raw/kernels", an_compute_create_kernel, "createKernel", "Compile a program", .request = "NewKernel",
     .response = "Kernel", .traits = AN_ROUTE_WORKS},
    {"GET", "/raw/kernels", an_compute_list_kernels, "listKernels", "List the kernels", .response = "Kernels"},
    {"GET", KERNEL, an_compute_get_kernel, "getKernel", "Describe a kernel", .response = "Kernel"},
    {"DELETE", KERNEL, an_compute_delete_kernel, "deleteKernel", "Free a kernel", .response = "Deleted"},
    {"POST", KERNEL "/reset", an_compute_reset_kernel, "resetKernel", "Zero a kernel's state", .request = "Nothing",
     .response = "Reset", .traits = AN_ROUTE_WORKS},
    {"POST", KERNEL "/eval", an_compute_evaluate, "evaluate", "Evaluate a kernel", .request = "Inputs",
     .response = "Outputs", .traits = AN_ROUTE_WORKS, .formats = ANY_FORMAT},
    {"POST", KERNEL "/eval-async", an_compute_submit, "submit", "Queue an evaluation", .request = "Inputs",
     .response = "Submission", .traits = AN_ROUTE_WORKS | AN_ROUTE_ASYNC},
    {"POST", KERNEL "/batch-eval", an_compute_evaluate_batch, "evaluateBatch", "Evaluate items, one after another",
     .request = "Batch", .response = "BatchOutputs", .traits = AN_ROUTE_WORKS, .formats = ANY_FORMAT},
    {"GET", "/submissions/{id}", an_compute_get_submission, "getSubmission", "A submission's state and result",
     .response = "Submission", .formats = "data values"},
    {"DELETE", "/submissions/{id}", an_compute_cancel_submission, "cancelSubmission", "Cancel a submission",
     .response = "Submission"},

    {"POST", "/models", an_compute_register_model, "registerModel", "Register or replace a model",
     .request = "NewModel", .response = "Model", .traits = AN_ROUTE_WORKS},
    {"GET", "/models", an_compute_list_kernels, "listModels", "List the models", .response = "Models"},
    {"GET", "/models/{name}", an_compute_get_kernel, "getModel", "Describe a model", .response = "Model"},
    {"DELETE", "/models/{name}", an_compute_delete_kernel, "deleteModel", "Unregister a model", .response = "Deleted"},
    {"POST", "/models/{name}/reset", an_compute_reset_kernel, "resetModel", "Zero a model's state",
     .request = "Nothing", .response = "Reset", .traits = AN_ROUTE_WORKS},
    {"POST", "/models/{name}/run", an_compute_evaluate, "runModel", "Evaluate a model", .request = "Inputs",
     .response = "Outputs", .traits = AN_ROUTE_WORKS, .formats = ANY_FORMAT},

    {"POST", "/mlx/compare", an_compute_compare, "compare",
     "Time a program on two backends, and measure their difference", .request = "Compare", .response = "Comparison",
     .traits = AN_ROUTE_WORKS},
    {"POST", "/mlx/diff", an_compute_diff, "diff", "Find the first operation on which two backends part",
     .request = "Diff", .response = "Difference", .traits = AN_ROUTE_WORKS},
    {"POST", "/pipeline", an_compute_pipeline, "runPipeline", "Run kernels and models in a chain",
     .request = "Pipeline", .response = "PipelineOutputs", .traits = AN_ROUTE_WORKS, .formats = ANY_FORMAT},

    {"POST", "/tensors", an_compute_put_tensor, "putTensor", "Store a tensor", .request = "NewTensor",
     .response = "StoredTensor", .traits = AN_ROUTE_WORKS | AN_ROUTE_BINARY_IN, .query = "name dtype shape ttl_s"},
    {"GET", "/tensors", an_compute_list_tensors, "listTensors", "List the stored tensors", .response = "StoredTensors"},
    {"GET", "/tensors/{id}", an_compute_get_tensor, "getTensor", "Download a tensor", .response = "StoredTensor",
     .traits = AN_ROUTE_BINARY_OUT, .formats = "data values raw"},
    {"DELETE", "/tensors/{id}", an_compute_delete_tensor, "deleteTensor", "Free a tensor", .response = "Deleted"},

    /* KServe */
    {"GET", "/v2", an_kserve_server, "v2Server", "The server's metadata", .response = "V2Server"},
    {"GET", "/v2/health/live", an_kserve_live, "v2Live", "Whether it is alive", .response = "Object",
     .traits = AN_ROUTE_PUBLIC},
    {"GET", "/v2/health/ready", an_kserve_ready, "v2Ready", "Whether it takes work", .response = "Object",
     .traits = AN_ROUTE_PUBLIC},
    {"GET", "/v2/models/stats", an_kserve_stats, "v2AllStats", "Every model's statistics", .response = "V2Stats"},
    {"GET", V2, an_kserve_model, "v2Model", "A model's metadata", .response = "V2Model"},
    {"GET", V2 "/ready", an_kserve_model_ready, "v2ModelReady", "Whether a model is ready", .response = "Object"},
    {"GET", V2 "/config", an_kserve_config, "v2Config", "A model's configuration", .response = "Object"},
    {"GET", V2 "/stats", an_kserve_stats, "v2Stats", "A model's statistics", .response = "V2Stats"},
    {"POST", V2 "/infer", an_kserve_infer, "v2Infer", "Evaluate a model", .request = "V2Request",
     .response = "V2Response", .traits = INFERS},
    {"GET", V2_VERSION, an_kserve_model, "v2Version", "A model's metadata", .response = "V2Model"},
    {"GET", V2_VERSION "/ready", an_kserve_model_ready, "v2VersionReady", "Whether a model is ready",
     .response = "Object"},
    {"GET", V2_VERSION "/config", an_kserve_config, "v2VersionConfig", "A model's configuration", .response = "Object"},
    {"GET", V2_VERSION "/stats", an_kserve_stats, "v2VersionStats", "A model's statistics", .response = "V2Stats"},
    {"POST", V2_VERSION "/infer", an_kserve_infer, "v2VersionInfer", "Evaluate a model", .request = "V2Request",
     .response = "V2Response", .traits = INFERS},
    {"POST", "/v2/repository/index", an_kserve_index, "v2Index", "List the models", .request = "V2IndexRequest",
     .response = "V2Index"},
    {"POST", "/v2/repository/models/{name}/load", an_kserve_load, "v2Load", "Check that a model is registered",
     .request = "V2Load", .response = "Object"},
    {"POST", "/v2/repository/models/{name}/unload", an_kserve_unload, "v2Unload", "Unregister a model",
     .request = "V2Unload", .response = "Object"},
    {0},
};

/* The server's own routes fail as OpenAI's do. */
static const an_http_prefix PREFIXES[] = {
    {"/v1/messages", &an_anthropic_protocol},
    {"/api", &an_ollama_protocol},
    {"/v2", &an_kserve_protocol},
    {NULL, &an_openai_protocol},
};

const an_http_routes an_server_routes = {.routes = ROUTES, .prefixes = PREFIXES};
