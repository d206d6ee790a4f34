#include "server/routes.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/utf8.h"

enum { INFERS = AN_WORKS | AN_BINARY_IN | AN_BINARY_OUT };
enum { GENERATES = AN_WORKS | AN_CHATS | AN_STREAMS };
#define ANY_FORMAT "data values ref"
#define KERNEL "/raw/kernels/{id}"
#define V2 "/v2/models/{name}"
#define V2_VERSION V2 "/versions/{version}"

/* The first match counts. */
const an_route an_routes[] = {
    {"GET", "/health", an_get_health, "health", "Whether it takes work", .response = "Health", AN_PUBLIC},
    {"GET", "/openapi.json", an_get_openapi, "openapi", "This document", .response = "Object", AN_PUBLIC},
    {"GET", "/v1/resources", an_get_resources, "resources", "The machine, its settings and its load",
     .response = "Resources"},
    {"GET", "/metrics", an_get_metrics, "metrics", "Figures, in Prometheus's text format", .traits = 0},
    {"POST", "/v1/telemetry/flush", an_post_flush, "flushTelemetry",
     "Write out all telemetry, and perhaps finish the W&B run", "Flush", .response = "Flushed"},
    {"GET", "/", an_get_console, "console", "The web console", .traits = AN_PUBLIC},
    {"GET", "/console/{file}", an_get_console, "consoleFile", "One of the console's files", .traits = AN_PUBLIC},

    {"POST", "/v1/chat/completions", an_post_chat_completion, "chatCompletion", "Answer a chat, as OpenAI does",
     "ChatRequest", "Completion", .traits = GENERATES},
    {"POST", "/v1/completions", an_post_completion, "completion", "Continue a text, as OpenAI does",
     "CompletionRequest", "Completion", .traits = GENERATES},
    {"POST", "/v1/messages", an_post_messages, "messages", "Answer a chat, as Anthropic does", "MessagesRequest",
     "Message", GENERATES, .query = "beta"},
    {"POST", "/v1/messages/count_tokens", an_post_count_tokens, "countTokens", "Count a prompt's tokens", "ChatRequest",
     "TokenCount", AN_WORKS | AN_CHATS, .query = "beta"},
    {"POST", "/api/chat", an_post_ollama, "ollamaChat", "Answer a chat, as Ollama does", "OllamaRequest", "OllamaReply",
     .traits = GENERATES},
    {"POST", "/api/generate", an_post_ollama, "ollamaGenerate", "Answer a prompt, as Ollama does", "OllamaRequest",
     "OllamaReply", .traits = GENERATES},
    {"GET", "/api/tags", an_get_ollama_tags, "ollamaTags", "List the language models", .response = "OllamaModels"},
    {"GET", "/api/ps", an_get_ollama_ps, "ollamaRunning", "List those that are loaded", .response = "OllamaModels"},
    {"POST", "/api/show", an_post_ollama_show, "ollamaShow", "Describe one", "OllamaRequest", "Object",
     .traits = AN_CHATS},
    {"GET", "/api/version", an_get_ollama_version, "ollamaVersion", "The version of Ollama's protocol",
     .response = "Object"},

    {"GET", "/v1/models", an_list_language_models, "listLanguageModels", "List the language models",
     .response = "LanguageModels", .query = "beta"},
    {"POST", "/v1/models/load", an_post_load, "loadLanguageModel", "Load one", "ModelName", "LanguageModel",
     .traits = AN_WORKS},
    {"POST", "/v1/models/unload", an_post_unload, "unloadLanguageModel", "Unload one, once its requests have ended",
     "ModelName", "LanguageModel", .traits = AN_MAY_REFUSE},
    {"POST", "/v1/models/switch", an_post_switch, "switchLanguageModel", "Load one in place of the default",
     "ModelName", "LanguageModel", .traits = AN_WORKS},
    {"GET", "/v1/models/{name}", an_get_language_model, "getLanguageModel", "Describe one", .response = "LanguageModel",
     AN_SLASHES | AN_CHATS},
    {"GET", "/v1/settings", an_get_settings, "getSettings", "The default model, and the backends for chat",
     .response = "Settings"},
    {"PUT", "/v1/settings", an_put_settings, "putSettings", "Validate, save and apply them", "NewSettings", "Settings",
     .traits = AN_WORKS},

    {"POST", "/mil/lint", an_post_lint, "lint", "List what is wrong with a program", "LintRequest", "Lint",
     .traits = AN_WORKS},
    {"POST", "/mil/port", an_post_port, "port", "Rewrite a program for another opset", "PortRequest", "Ported",
     .traits = AN_WORKS},

    {"POST", "/raw/kernels", an_post_kernel, "createKernel", "Compile a program", "NewKernel", "Kernel",
     .traits = AN_WORKS},
    {"GET", "/raw/kernels", an_list_kernels, "listKernels", "List the kernels", .response = "Kernels"},
    {"GET", KERNEL, an_get_kernel, "getKernel", "Describe a kernel", .response = "Kernel"},
    {"DELETE", KERNEL, an_delete_kernel, "deleteKernel", "Free a kernel", .response = "Deleted"},
    {"POST", KERNEL "/reset", an_reset_kernel, "resetKernel", "Zero a kernel's state", "Nothing", "Reset",
     .traits = AN_WORKS},
    {"POST", KERNEL "/eval", an_post_eval, "evaluate", "Evaluate a kernel", "Inputs", "Outputs", AN_WORKS,
     .formats = ANY_FORMAT},
    {"POST", KERNEL "/eval-async", an_post_async, "submit", "Queue an evaluation", "Inputs", "Submission",
     .traits = AN_WORKS | AN_ACCEPTS},
    {"POST", KERNEL "/batch-eval", an_post_batch, "evaluateBatch", "Evaluate items, one after another", "Batch",
     "BatchOutputs", AN_WORKS, .formats = ANY_FORMAT},
    {"GET", "/submissions/{id}", an_get_submission, "getSubmission", "A submission's state and result",
     .response = "Submission", .formats = "data values"},
    {"DELETE", "/submissions/{id}", an_delete_submission, "cancelSubmission", "Cancel a submission",
     .response = "Submission"},

    {"POST", "/models", an_post_model, "registerModel", "Register or replace a model", "NewModel", "Model",
     .traits = AN_WORKS},
    {"GET", "/models", an_list_kernels, "listModels", "List the models", .response = "Models"},
    {"GET", "/models/{name}", an_get_kernel, "getModel", "Describe a model", .response = "Model"},
    {"DELETE", "/models/{name}", an_delete_kernel, "deleteModel", "Unregister a model", .response = "Deleted"},
    {"POST", "/models/{name}/reset", an_reset_kernel, "resetModel", "Zero a model's state", "Nothing", "Reset",
     .traits = AN_WORKS},
    {"POST", "/models/{name}/run", an_post_eval, "runModel", "Evaluate a model", "Inputs", "Outputs", AN_WORKS,
     .formats = ANY_FORMAT},

    {"POST", "/mlx/compare", an_post_compare, "compare", "Time a program on two backends, and measure their difference",
     "Compare", "Comparison", .traits = AN_WORKS},
    {"POST", "/mlx/diff", an_post_diff, "diff", "Find the first operation on which two backends part", "Diff",
     "Difference", .traits = AN_WORKS},
    {"POST", "/pipeline", an_post_pipeline, "runPipeline", "Run kernels and models in a chain", "Pipeline",
     "PipelineOutputs", AN_WORKS, .formats = ANY_FORMAT},

    {"POST", "/tensors", an_post_tensor, "putTensor", "Store a tensor", "NewTensor", "StoredTensor",
     AN_WORKS | AN_BINARY_IN, .query = "name dtype shape ttl_s"},
    {"GET", "/tensors", an_list_tensors, "listTensors", "List the stored tensors", .response = "StoredTensors"},
    {"GET", "/tensors/{id}", an_get_tensor, "getTensor", "Download a tensor", .response = "StoredTensor", AN_BINARY_OUT,
     "data values raw"},
    {"DELETE", "/tensors/{id}", an_delete_tensor, "deleteTensor", "Free a tensor", .response = "Deleted"},

    {"GET", "/v2", an_v2_server, "v2Server", "The server's metadata", .response = "V2Server"},
    {"GET", "/v2/health/live", an_v2_live, "v2Live", "Whether it is alive", .response = "Object", AN_PUBLIC},
    {"GET", "/v2/health/ready", an_v2_ready, "v2Ready", "Whether it takes work", .response = "Object", AN_PUBLIC},
    {"GET", "/v2/models/stats", an_v2_stats, "v2AllStats", "Every model's statistics", .response = "V2Stats"},
    {"GET", V2, an_v2_model, "v2Model", "A model's metadata", .response = "V2Model"},
    {"GET", V2 "/ready", an_v2_model_ready, "v2ModelReady", "Whether a model is ready", .response = "Object"},
    {"GET", V2 "/config", an_v2_config, "v2Config", "A model's configuration", .response = "Object"},
    {"GET", V2 "/stats", an_v2_stats, "v2Stats", "A model's statistics", .response = "V2Stats"},
    {"POST", V2 "/infer", an_v2_infer, "v2Infer", "Evaluate a model", "V2Request", "V2Response", .traits = INFERS},
    {"GET", V2_VERSION, an_v2_model, "v2Version", "A model's metadata", .response = "V2Model"},
    {"GET", V2_VERSION "/ready", an_v2_model_ready, "v2VersionReady", "Whether a model is ready", .response = "Object"},
    {"GET", V2_VERSION "/config", an_v2_config, "v2VersionConfig", "A model's configuration", .response = "Object"},
    {"GET", V2_VERSION "/stats", an_v2_stats, "v2VersionStats", "A model's statistics", .response = "V2Stats"},
    {"POST", V2_VERSION "/infer", an_v2_infer, "v2VersionInfer", "Evaluate a model", "V2Request", "V2Response",
     .traits = INFERS},
    {"POST", "/v2/repository/index", an_v2_index, "v2Index", "List the models", "V2IndexRequest",
     .response = "V2Index"},
    {"POST", "/v2/repository/models/{name}/load", an_v2_load, "v2Load", "Check that a model is registered", "V2Load",
     .response = "Object"},
    {"POST", "/v2/repository/models/{name}/unload", an_v2_unload, "v2Unload", "Unregister a model", "V2Unload",
     .response = "Object"},
    {0},
};

/* Paths are split before they are decoded, so that %2F stays within its segment. */
static an_code decode(an_exchange *x, an_span sent, const char *field, const char **out) {
    char *text = an_arena_alloc(&x->arena, sent.length + 1);
    if (!text) return an_exhausted(x);
    size_t length = 0;
    for (const char *at = sent.bytes; at < sent.bytes + sent.length; at++) {
        bool escaped = *at == '%' && isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2]);
        text[length++] = (char)(escaped ? strtol((char[]){at[1], at[2], 0}, NULL, 16) : *at);
        at += escaped ? 2 : 0;
    }
    *out = text;
    if (strlen(text) == length && an_is_utf8(text, length)) return ANNEAL_OK;
    return an_malformed(&x->call, field, "expected UTF-8 with no zero byte");
}

static bool matches(const an_route *route, const char *path, an_span parameters[2]) {
    const char *pattern = route->path;
    for (size_t count = 0; *pattern;) {
        if (*pattern != '{') {
            if (*pattern++ != *path++) return false;
            continue;
        }
        size_t length = strcspn(path, route->traits & AN_SLASHES ? "" : "/");
        if (!length) return false;
        parameters[count++] = (an_span){path, length};
        path += length;
        pattern += strcspn(pattern, "/");
    }
    return !*path || strcmp(path, "/") == 0;
}

an_code an_find_route(an_exchange *x, const char *method, const char *path) {
    char allowed[64] = "";
    const char *wanted = strcmp(method, "HEAD") == 0 ? "GET" : method;
    for (const an_route *route = an_routes; route->method; route++) {
        an_span parameters[2] = {0};
        if (!matches(route, path, parameters) || (allowed[0] && route->traits & AN_SLASHES)) continue;
        if (strcmp(route->method, wanted) == 0) {
            x->route = route;
            if (parameters[0].bytes) AN_TRY(decode(x, parameters[0], "path", &x->name));
            return parameters[1].bytes ? decode(x, parameters[1], "path", &x->version) : ANNEAL_OK;
        }
        size_t used = strlen(allowed);
        if (!strstr(allowed, route->method))
            (void)snprintf(allowed + used, sizeof allowed - used, "%s%s", used ? ", " : "", route->method);
    }
    if (!allowed[0])
        return an_refuse(&x->call, AN_UNKNOWN_NAME, "there is no route %.200s; /openapi.json lists them", path);
    an_add_header(x, "Allow", "%s", allowed);
    return an_refuse(&x->call, AN_WRONG_METHOD, "%.200s takes %s, not %.20s", path, allowed, method);
}

static an_code read_format(an_exchange *x, const char *value) {
    static const char *const names[] = {
        [AN_AS_DATA] = "data", [AN_AS_VALUES] = "values", [AN_AS_REF] = "ref", [AN_AS_RAW] = "raw"};
    for (size_t i = 0; i < AN_COUNT(names); i++) {
        x->format = (an_format)i;
        if (strcmp(value, names[i]) == 0 && an_is_among(value, x->route->formats)) return ANNEAL_OK;
    }
    return an_malformed(&x->call, "format", "expected one of: %s", x->route->formats);
}

an_code an_read_parameter(an_exchange *x, const char *name, const char *value) {
    if (!name[0] && !value) return ANNEAL_OK; /* a stray ? or & */
    AN_TRY(decode(x, (an_span){name, strlen(name)}, "query", &name));
    AN_TRY(decode(x, (an_span){value ? value : "", value ? strlen(value) : 0}, name, &value));
    if (json_object_get(x->query, name)) return an_malformed(&x->call, name, "it is given twice");
    if (x->route->formats && strcmp(name, "format") == 0)
        AN_TRY(read_format(x, value));
    else if (!x->route->query || !an_is_among(name, x->route->query))
        return an_malformed(&x->call, name, "this route takes no query parameter of that name");
    x->query = an_json_put(x->query ? x->query : json_object(), name, json_string(value));
    return x->query ? ANNEAL_OK : an_exhausted(x);
}
