#include "cli/models/summary.h"

#include "api/load.h"
#include "backend/choices.h"
#include "cli/core/output.h"
#include "cli/models/loading.h"
#include "model/config.h"

/* ---- What it is ---- */

/* 0 stands for a figure that does not apply. */
static json_t *figure_json(int32_t value) { return value ? json_integer(value) : json_null(); }

static json_t *layer_json(const an_layer_config *layer) {
    const an_attention_config *attention = &layer->attention;
    return json_pack("{s:i, s:i, s:i, s:b, s:o, s:i}", "heads", attention->heads, "kv_heads", attention->kv_heads,
                     "head_size", attention->head_size, "rope", attention->rope != NULL, "window",
                     figure_json(attention->window), "mlp_width", layer->mlp.width);
}

static json_t *layers_json(const an_config *config) {
    json_t *layers = json_array();
    for (int32_t i = 0; i < config->layer_count; i++) layers = an_json_push(layers, layer_json(&config->layers[i]));
    return layers;
}

static json_t *network_json(const an_config *config) {
    return json_pack("{s:i, s:i, s:o}", "hidden_size", config->hidden, "vocabulary", config->vocabulary, "layers",
                     layers_json(config));
}

/* The element types of the constants that lie in files, with the one that takes the most bytes first. */
static json_t *stored_types_json(const an_func *func) {
    uint64_t bytes[AN_DTYPE_COUNT] = {0};
    for (const an_op *op = func->ops; op; op = op->next)
        if (op->kind == AN_OP_CONST && op->data.file)
            bytes[op->results->type.dtype] += an_type_bytes(&op->results->type);
    json_t *names = json_array();
    for (;;) {
        an_dtype most = 0;
        for (an_dtype dtype = 0; dtype < AN_DTYPE_COUNT; dtype++)
            if (bytes[dtype] > bytes[most]) most = dtype;
        if (!bytes[most]) return names;
        names = an_json_push(names, json_string(an_dtype_name(most)));
        bytes[most] = 0;
    }
}

static json_t *template_json(const an_folder *folder, const an_load_estimate *estimate) {
    if (!folder->chat) return json_null();
    return json_pack("{s:b, s:b}", "can_think", estimate->can_think, "can_call_tools", estimate->can_call_tools);
}

/* ---- What it needs ---- */

static json_t *state_json(const an_state_layout *layout) {
    json_t *kinds = json_array();
    for (int kind = 0; kind < AN_STATE_KIND_COUNT; kind++) {
        if (!layout->page_bytes[kind]) continue;
        kinds = an_json_push(kinds, json_pack("{s:s, s:I, s:o, s:o}", "kind", an_state_kind_name((an_state_kind)kind),
                                              "page_bytes", (json_int_t)layout->page_bytes[kind], "page_tokens",
                                              figure_json(kind == AN_STATE_RECURRENT ? 0 : layout->page_tokens),
                                              "window", figure_json(kind == AN_STATE_WINDOW ? layout->window : 0)));
    }
    return kinds;
}

/* The reason is the message's first line, without the name of the backend that a load puts before it. */
static json_t *refusal_json(const char *backend, const char *message) {
    char prefix[sizeof((an_choice *)NULL)->name + sizeof "backend : "];
    size_t length = (size_t)snprintf(prefix, sizeof prefix, "backend %s: ", backend);
    const char *reason = strncmp(message, prefix, length) == 0 ? message + length : message;
    return json_pack("{s:s, s:s%, s:n, s:[]}", "backend", backend, "reason", reason, strcspn(reason, "\n"),
                     "memory_bytes", "state");
}

/* NULL if memory ran out. */
static json_t *backend_json(const an_folder *folder, anneal_load_options options, const an_choice *choice) {
    if (!choice->backend) return refusal_json(choice->name, choice->failure.message);
    options.backend = choice->name;
    an_load_estimate estimate;
    an_error error;
    an_code code = an_load_measure_folder(folder, &options, &estimate, &error);
    if (code == ANNEAL_NO_MEMORY) return NULL;
    if (code != ANNEAL_OK) return refusal_json(choice->name, error.message);
    return json_pack("{s:s, s:n, s:I, s:o}", "backend", choice->name, "reason", "memory_bytes",
                     (json_int_t)estimate.model_bytes, "state", state_json(&estimate.state));
}

static json_t *backends_json(const an_folder *folder, const anneal_load_options *options, const an_choices *choices) {
    json_t *backends = json_array();
    for (size_t i = 0; i < choices->count; i++)
        backends = an_json_push(backends, backend_json(folder, *options, &choices->items[i]));
    return backends;
}

an_code an_summary_make(const an_folder *folder, const anneal_load_options *options, json_t **out, an_error *error) {
    anneal_load_options no_backend = *options;
    no_backend.text_only = true;
    an_load_estimate estimate;
    AN_TRY(an_load_measure_folder(folder, &no_backend, &estimate, error));
    an_choices choices = {0};
    AN_TRY(an_choices_read(&choices, options->backend, NULL, error));
    an_program *program;
    AN_TRY(an_folder_build(folder, &program, error));
    json_t *all = network_json(an_folder_config(folder));
    all = an_json_put(all, "stored_types", stored_types_json(program->funcs));
    an_program_free(program);
    all = an_json_put(all, "stored_bytes", json_integer((json_int_t)estimate.stored_bytes));
    all = an_json_put(all, "architecture", json_string(estimate.architecture));
    all = an_json_put(all, "parameters", json_integer((json_int_t)estimate.parameters));
    all = an_json_put(all, "template", template_json(folder, &estimate));
    all = an_json_put(all, "max_context", json_integer(folder->max_context));
    all = an_json_put(all, "context", json_integer(estimate.context));
    all = an_json_put(all, "weights", json_string(an_loading_weights_name(options->weights)));
    *out = an_json_put(all, "backends", backends_json(folder, options, &choices));
    return *out ? ANNEAL_OK : an_no_memory(error);
}

bool an_summary_has_backend(const json_t *summary) {
    const json_t *backends = json_object_get(summary, "backends");
    for (size_t i = 0; i < json_array_size(backends); i++)
        if (!an_json_given(json_array_get(backends, i), "reason")) return true;
    return false;
}

/* ---- As text ---- */

static const char *text_at(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}
static long long number_at(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}
static bool flag_at(const json_t *object, const char *key) { return json_is_true(json_object_get(object, key)); }
static an_cli_size size_at(const json_t *object, const char *key) {
    return an_cli_format_size((uint64_t)number_at(object, key));
}

/* A line that goes on from the one above has an empty label. */
static void print_label(const char *label) { printf("%-13s ", label); }

/* How many of the layers from `from` up to `to` are like this one. */
static size_t count_like(const json_t *layers, size_t from, size_t to, const json_t *layer) {
    size_t count = 0;
    for (size_t i = from; i < to; i++)
        if (json_equal(json_array_get(layers, i), layer)) count++;
    return count;
}

/* Layers that are alike share a line. */
static void print_layers(const json_t *layers) {
    size_t count = json_array_size(layers);
    for (size_t i = 0; i < count; i++) {
        const json_t *layer = json_array_get(layers, i);
        if (count_like(layers, 0, i, layer)) continue;
        print_label(i ? "" : "layers");
        printf("%zu with %lld query and %lld KV heads of %lld, %s", count_like(layers, i, count, layer),
               number_at(layer, "heads"), number_at(layer, "kv_heads"), number_at(layer, "head_size"),
               flag_at(layer, "rope") ? "RoPE" : "no RoPE");
        if (an_json_given(layer, "window")) printf(", a window of %lld", number_at(layer, "window"));
        printf(", an MLP of %lld\n", number_at(layer, "mlp_width"));
    }
}

static void print_stored(const json_t *summary) {
    const json_t *types = json_object_get(summary, "stored_types");
    print_label("stored");
    printf("%s of ", size_at(summary, "stored_bytes").text);
    for (size_t i = 0; i < json_array_size(types); i++)
        printf("%s%s", i ? " and " : "", json_string_value(json_array_get(types, i)));
    putchar('\n');
}

static void print_template(const json_t *template) {
    print_label("template");
    if (!template) {
        puts("none, so it can only continue text");
        return;
    }
    printf("chat, %s thinking, %s tool calls\n", flag_at(template, "can_think") ? "with" : "no",
           flag_at(template, "can_call_tools") ? "with" : "no");
}

static void print_state(const json_t *state, long long context) {
    size_t page_tokens = (size_t)number_at(state, "page_tokens");
    print_label("");
    printf("%s state: %s", text_at(state, "kind"), size_at(state, "page_bytes").text);
    if (!page_tokens) {
        puts(" for each sequence");
    } else if (an_json_given(state, "window")) {
        printf(" for each %zu tokens, of which the last %lld are read\n", page_tokens, number_at(state, "window"));
    } else {
        uint64_t whole = (uint64_t)number_at(state, "page_bytes") * an_ceil_div((size_t)context, page_tokens);
        printf(" for each %zu tokens, %s for a full context\n", page_tokens, an_cli_format_size(whole).text);
    }
}

static void print_backend(const json_t *backend, const json_t *summary) {
    print_label(text_at(backend, "backend"));
    if (an_json_given(backend, "reason")) {
        printf("cannot run it: %s\n", text_at(backend, "reason"));
        return;
    }
    printf("holds %s with %s weights\n", size_at(backend, "memory_bytes").text, text_at(summary, "weights"));
    const json_t *states = json_object_get(backend, "state");
    for (size_t i = 0; i < json_array_size(states); i++)
        print_state(json_array_get(states, i), number_at(summary, "context"));
}

void an_summary_print(const json_t *summary) {
    print_label("architecture");
    printf("%s, %lld parameters\n", text_at(summary, "architecture"), number_at(summary, "parameters"));
    print_label("sizes");
    printf("hidden %lld, vocabulary %lld\n", number_at(summary, "hidden_size"), number_at(summary, "vocabulary"));
    print_layers(json_object_get(summary, "layers"));
    print_stored(summary);
    print_template(an_json_given(summary, "template"));
    print_label("context");
    printf("%lld tokens, of at most %lld\n", number_at(summary, "context"), number_at(summary, "max_context"));
    const json_t *backends = json_object_get(summary, "backends");
    for (size_t i = 0; i < json_array_size(backends); i++) print_backend(json_array_get(backends, i), summary);
}
