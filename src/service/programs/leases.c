/* leases.c: from a source, through the gate, to a kernel within the limits; and back to nothing. */
#include <inttypes.h>
#include <stdlib.h>

#include "service/fleet/front.h"
#include "service/programs/compiling.h"

/* ---- The gate ---- */

static void copy_diagnostics(an_diagnostics *to, const an_diagnostics *from) {
    for (size_t i = 0; i < from->count; i++) an_diagnose(to, from->items[i], "%s", from->items[i].message);
}

/* Tells a fault of the program from one of the machine. */
static an_code blame(an_call *call, const an_compilation *c, an_code code) {
    bool faulty = c->reading.errors || c->linting.errors || code == ANNEAL_INVALID || code == ANNEAL_NOT_FOUND ||
                  code == ANNEAL_UNSUPPORTED;
    if (code == ANNEAL_OK || code == ANNEAL_NO_MEMORY || !faulty) return code;
    call->failure.reason = AN_REFUSED;
    copy_diagnostics(&call->diagnostics, &c->reading);
    copy_diagnostics(&call->diagnostics, &c->linting);
    return code;
}

an_code an_parse(an_call *call, an_parsed *parsed, an_bounds bounds) {
    const an_source *source = parsed->source;
    an_compilation *c = &parsed->compilation;
    c->bounds = bounds;
    if (c->source) return ANNEAL_OK;
    parsed->files = calloc(source->weights.count + 1, sizeof *parsed->files);
    if (!parsed->files) return an_no_memory(AN_ERROR(call));
    for (size_t i = 0; i < source->weights.count; i++) {
        const an_item *file = &source->weights.at[i];
        parsed->files[i] = (anneal_weight_file){file->name, file->bytes->data, file->bytes->length};
    }
    const an_service_settings *settings = &call->service->settings;
    c->options = (anneal_program_options){.function = source->function,
                                          .threads = settings->threads,
                                          .verbatim = source->verbatim,
                                          .memory_limit = settings->kernel_memory};
    an_error *error = AN_ERROR(call);
    an_code code = an_compilation_parse(c, source->text, source->length, parsed->files, source->weights.count, error);
    if (code == ANNEAL_OK) code = an_choose_func(c->source, source->function, &c->func, error);
    return blame(call, c, code);
}

void an_parsed_free(an_parsed *parsed) {
    an_compilation_free(&parsed->compilation);
    free(parsed->files);
    *parsed = (an_parsed){.source = parsed->source, .compilation.choices = parsed->compilation.choices};
}

static an_code choose_backends(an_call *call, an_compilation *c, const char *list) {
    c->choices = (an_choices){0};
    if (!list) list = call->service->settings.backend;
    return an_in_field(call, an_choices_read(&c->choices, list, &call->service->registry, AN_ERROR(call)), "backend");
}

static an_code compile(an_call *call, an_parsed *parsed, an_bounds bounds, an_shared *shared) {
    AN_TRY(an_parse(call, parsed, bounds));
    an_compilation *c = &parsed->compilation;
    AN_TRY(blame(call, c, an_compilation_run(c, &shared->program, AN_ERROR(call))));
    an_note_fallbacks(call, shared->program->info.backend, shared->program->info.fallbacks,
                      shared->program->info.fallback_count);
    shared->at_rest = an_program_bytes(shared->program, false);
    /* A device's copy of the weights is not among what its backend holds. */
    shared->bytes = an_max(shared->at_rest, an_items_bytes(&parsed->source->weights) + parsed->source->length);
    return ANNEAL_OK;
}

/* ---- Sharing ---- */

static int by_name(const void *a, const void *b) {
    return strcmp(((const an_part *)a)->bytes, ((const an_part *)b)->bytes);
}

static an_part text_part(const char *text) { return (an_part){text, text ? strlen(text) + 1 : 0}; }

static an_code identify(const an_source *source, const an_choices *choices, an_sha256 *key, an_error *error) {
    size_t count = 0;
    an_part *parts = calloc(2 * source->weights.count + AN_MAX_BACKENDS + 3, sizeof *parts);
    if (!parts) return an_no_memory(error);
    for (const an_item *file = source->weights.at; count < 2 * source->weights.count; file++) {
        parts[count++] = text_part(file->name);
        parts[count++] = (an_part){file->bytes->data, file->bytes->length};
    }
    qsort(parts, source->weights.count, 2 * sizeof *parts, by_name);
    for (size_t i = 0; i < AN_MAX_BACKENDS; i++) parts[count++] = text_part(choices->items[i].name);
    parts[count++] = text_part(source->function);
    parts[count++] = (an_part){&source->verbatim, sizeof source->verbatim};
    parts[count++] = (an_part){source->text, source->length};
    an_code code = an_hash_parts(parts, count, key, error);
    free(parts);
    return code;
}

static void stop_sharing(an_service *service, an_shared *shared) {
    if (an_table_get(&service->shared, shared->key.text) == shared) an_table_take(&service->shared, shared->key.text);
    shared->key.text[0] = '\0';
}

/* With the lock held: takes an equal program's compile, if there is one. */
static bool take_shared(an_service *service, const an_sha256 *key, an_kernel *kernel) {
    kernel->shared = an_table_get(&service->shared, key->text);
    if (kernel->shared) kernel->shared->users++;
    return kernel->shared != NULL;
}

/* Two equal programs may be compiled at once, one in each lane. The later one is dropped. */
static an_code compile_for(an_call *call, an_parsed *parsed, an_bounds bounds, const an_sha256 *key,
                           an_kernel *kernel) {
    an_service *service = call->service;
    an_shared *shared = calloc(1, sizeof *shared);
    an_code code = shared ? compile(call, parsed, bounds, shared) : an_no_memory(AN_ERROR(call));
    pthread_mutex_lock(&service->lock);
    if (code == ANNEAL_OK && !take_shared(service, key, kernel)) {
        if (key->text[0] && an_table_put(&service->shared, key->text, shared)) shared->key = *key;
        shared->users = 1;
        kernel->shared = shared;
        service->usage.programs++;
        service->usage.compiles++;
        service->usage.kernel_bytes += shared->bytes;
        shared = NULL;
    }
    pthread_mutex_unlock(&service->lock);
    if (shared) anneal_program_free(shared->program);
    free(shared);
    return code;
}

/* ---- Limits ---- */

/* Counts the kernel once, however often it is called. Also takes an equal program's compile, if there is one. */
static an_code count_in(an_call *call, const an_sha256 *key, bool replaces, an_kernel *kernel) {
    an_service *service = call->service;
    pthread_mutex_lock(&service->lock);
    bool fits = kernel->service || service->usage.leases < (size_t)service->settings.max_kernels + replaces;
    if (fits) {
        service->usage.leases += !kernel->service;
        kernel->service = service;
        if (!kernel->shared) (void)take_shared(service, key, kernel);
    }
    pthread_mutex_unlock(&service->lock);
    if (fits) return ANNEAL_OK;
    return an_refuse(call, AN_TOO_LARGE, "the server holds %d kernels and models, which is its limit: free one first",
                     service->settings.max_kernels);
}

/* A state takes 32 bits an element, as on the CPU. */
static uint64_t state_bytes(const anneal_program_info *info) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < info->state_count; i++)
        bytes += (uint64_t)info->states[i]->byte_length / anneal_dtype_size(info->states[i]->dtype) * sizeof(float);
    return bytes;
}

static an_code count_bytes(an_call *call, const an_kernel *replaced, an_kernel *kernel) {
    an_service *service = call->service;
    pthread_mutex_lock(&service->lock);
    kernel->state_bytes = state_bytes(&kernel->shared->program->info);
    uint64_t total = service->usage.kernel_bytes += kernel->state_bytes;
    if (replaced) total -= replaced->state_bytes + (replaced->shared->users == 1 ? replaced->shared->bytes : 0);
    pthread_mutex_unlock(&service->lock);
    if (total <= service->settings.kernel_memory) return ANNEAL_OK;
    return an_refuse(call, AN_TOO_LARGE, "kernels would hold %" PRIu64 " bytes, and the limit is %" PRIu64, total,
                     service->settings.kernel_memory);
}

/* ---- A kernel's life ---- */

typedef struct {
    an_parsed *parsed;
    const an_sha256 *key;
    bool replaces;
    an_kernel *kernel;
} order;

static an_code compile_in_turn(an_call *call, an_bounds bounds, void *context) {
    const order *o = context;
    AN_TRY(count_in(call, o->key, o->replaces, o->kernel));
    if (o->kernel->shared) return ANNEAL_OK;
    bool was_read = o->parsed->compilation.source != NULL;
    an_code code = compile_for(call, o->parsed, bounds, o->key, o->kernel);
    if (!was_read) an_parsed_free(o->parsed);
    return code;
}

static bool is_compiled(an_service *service, const an_sha256 *key) {
    pthread_mutex_lock(&service->lock);
    bool found = an_table_get(&service->shared, key->text) != NULL;
    pthread_mutex_unlock(&service->lock);
    return found;
}

/* A program that is compiled already needs neither a slot nor a turn. */
static an_code obtain(an_call *call, an_parsed *parsed, const an_sha256 *key, const an_kernel *replaced,
                      an_kernel *kernel) {
    const an_backend *first = parsed->compilation.choices.items[0].backend;
    order o = {parsed, key, replaced != NULL, kernel};
    if (is_compiled(call->service, key)) AN_TRY(count_in(call, key, o.replaces, kernel));
    if (!kernel->shared)
        AN_TRY(an_admit_compile(call, first ? first->runner : NULL, parsed->source, compile_in_turn, &o));
    return count_bytes(call, replaced, kernel);
}

static an_code lease(an_call *call, an_parsed *parsed, const an_sha256 *key, const an_kernel *replaced,
                     an_kernel **out) {
    an_kernel *kernel = calloc(1, sizeof *kernel);
    if (!kernel) return an_no_memory(AN_ERROR(call));
    kernel->holders = 1;
    an_code code = obtain(call, parsed, key, replaced, kernel);
    if (code == ANNEAL_OK) code = an_describe_outputs(call, parsed->source, kernel);
    call->next_look = 0; /* a client that has left could never free it */
    if (code == ANNEAL_OK) code = an_call_check(call);
    if (code == ANNEAL_OK)
        *out = kernel;
    else if (kernel->service)
        an_kernel_release(kernel);
    else
        free(kernel);
    return code;
}

an_code an_lease(an_call *call, const an_source *source, const an_kernel *replaced, an_kernel **out) {
    *out = NULL;
    an_parsed parsed = {.source = source};
    an_sha256 key;
    uint64_t limit = call->service->settings.kernel_memory;
    if (an_items_bytes(&source->weights) > limit)
        return an_in_field(
            call, an_refuse(call, AN_TOO_LARGE, "they pass the limit of %" PRIu64 " bytes for all kernels", limit),
            "weights");
    AN_TRY(choose_backends(call, &parsed.compilation, source->backend));
    if (call->service->fleet) return an_fleet_lease(call, source, NULL, &parsed.compilation.choices, out);
    AN_TRY(identify(source, &parsed.compilation.choices, &key, AN_ERROR(call)));
    an_code code = lease(call, &parsed, &key, replaced, out);
    an_parsed_free(&parsed);
    return code;
}

an_code an_lease_alone(an_call *call, an_parsed *parsed, const char *backend, an_kernel **out) {
    *out = NULL;
    AN_TRY(choose_backends(call, &parsed->compilation, backend));
    const an_compilation *c = &parsed->compilation;
    if (call->service->fleet) return an_fleet_lease(call, &(an_source){.backend = backend}, c->func, &c->choices, out);
    return lease(call, parsed, &(an_sha256){""}, NULL, out);
}

/* The counts fall only after the memory has gone. */
static void destroy(an_kernel *kernel) {
    an_service *service = kernel->service;
    an_shared *shared = kernel->shared;
    if (kernel->state) an_program_forget(shared->program, &kernel->state);
    pthread_mutex_lock(&service->lock);
    bool last = shared && --shared->users == 0;
    if (last) stop_sharing(service, shared);
    pthread_mutex_unlock(&service->lock);
    if (last) anneal_program_free(shared->program);
    pthread_mutex_lock(&service->lock);
    service->usage.leases--;
    service->usage.programs -= last;
    service->usage.kernel_bytes -= kernel->state_bytes + (last ? shared->bytes : 0);
    service->usage.working_bytes -= last ? shared->working_bytes : 0;
    pthread_mutex_unlock(&service->lock);
    if (last) free(shared);
    an_items_free(&kernel->outputs);
    free(kernel);
}

void an_kernel_release(an_kernel *kernel) {
    if (!kernel) return;
    pthread_mutex_lock(&kernel->service->lock);
    bool last = --kernel->holders == 0;
    pthread_mutex_unlock(&kernel->service->lock);
    if (last) (kernel->service->fleet ? an_fleet_free_kernel : destroy)(kernel);
}

/* Gives whether all programs together now keep more than the limit. */
static bool count_working_memory(an_kernel *kernel, bool trim) {
    an_service *service = kernel->service;
    an_shared *shared = kernel->shared;
    uint64_t bytes = an_max(an_program_bytes(shared->program, trim), shared->at_rest) - shared->at_rest;
    pthread_mutex_lock(&service->lock);
    uint64_t total = service->usage.working_bytes += bytes - shared->working_bytes;
    shared->working_bytes = bytes;
    pthread_mutex_unlock(&service->lock);
    return total > service->settings.kernel_memory;
}

void an_account(an_kernel *kernel, an_code code, double seconds) {
    if (count_working_memory(kernel, false)) (void)count_working_memory(kernel, true);
    pthread_mutex_lock(&kernel->service->lock);
    kernel->stats.counts[code != ANNEAL_OK]++;
    kernel->stats.nanoseconds[code != ANNEAL_OK] += (uint64_t)(seconds * 1e9);
    kernel->stats.last_ms = (int64_t)(an_wall_ns() / 1000000);
    /* The device may have lost the program, so sending it again must compile it again. */
    if (code == ANNEAL_BACKEND) stop_sharing(kernel->service, kernel->shared);
    pthread_mutex_unlock(&kernel->service->lock);
}

an_kernel_view an_kernel_describe(const an_kernel *kernel) {
    return (an_kernel_view){kernel->name, &kernel->shared->program->info, &kernel->outputs,
                            kernel->shared->bytes + kernel->state_bytes};
}

an_kernel_stats an_kernel_statistics(an_kernel *kernel) {
    pthread_mutex_lock(&kernel->service->lock);
    an_kernel_stats stats = kernel->stats;
    pthread_mutex_unlock(&kernel->service->lock);
    return stats;
}
