#include "service/programs/program_cache.h"

#include <stdlib.h>

#include "base/assert.h"
#include "service/core/service_internal.h"

static int by_name(const void *a, const void *b) {
    return strcmp(((const an_digest_part *)a)->bytes, ((const an_digest_part *)b)->bytes);
}

static an_digest_part text_part(const char *text) { return (an_digest_part){text, text ? strlen(text) + 1 : 0}; }

an_code an_program_cache_key(const an_parsed_source *parsed, an_sha256 *out, an_error *error) {
    const an_program_source *source = parsed->source;
    const an_items *files = &source->weights;
    an_digest_part *parts = calloc(2 * files->count + AN_MAX_BACKENDS + 3, sizeof *parts);
    if (!parts) return an_no_memory(error);
    size_t count = 0;
    for (size_t i = 0; i < files->count; i++) {
        parts[count++] = text_part(files->at[i].name);
        parts[count++] = (an_digest_part){files->at[i].bytes->data, files->at[i].bytes->length};
    }
    qsort(parts, files->count, 2 * sizeof *parts, by_name);
    for (size_t i = 0; i < AN_MAX_BACKENDS; i++) parts[count++] = text_part(parsed->compilation.choices.items[i].name);
    parts[count++] = text_part(source->function);
    parts[count++] = (an_digest_part){&source->verbatim, sizeof source->verbatim};
    parts[count++] = (an_digest_part){source->text, source->length};
    an_code code = an_digest_parts(parts, count, out, error);
    free(parts);
    return code;
}

/* ---- With the lock held ---- */

static an_shared_program *take(an_service *service, const an_sha256 *key) {
    an_shared_program *compiled = an_table_get(&service->programs, key->text);
    if (compiled) compiled->users++;
    return compiled;
}

/* If the table has no room, the compile is still good, and is only not shared. */
static void add(an_service *service, const an_sha256 *key, an_shared_program *compiled) {
    bool is_shared = key->text[0] && an_table_put(&service->programs, key->text, compiled);
    if (is_shared) compiled->key = *key;
    compiled->users = 1;
    service->usage.programs++;
    service->usage.compiles++;
    service->usage.kernel_bytes += compiled->bytes;
}

static void evict(an_service *service, an_shared_program *compiled) {
    if (an_table_get(&service->programs, compiled->key.text) == compiled)
        an_table_take(&service->programs, compiled->key.text);
    compiled->key.text[0] = '\0';
}

/* ---- Interface ---- */

an_shared_program *an_program_cache_take(an_service *service, const an_sha256 *key) {
    pthread_mutex_lock(&service->lock);
    an_shared_program *compiled = take(service, key);
    pthread_mutex_unlock(&service->lock);
    return compiled;
}

an_code an_program_cache_compile(an_call *call, an_parsed_source *parsed, an_bounds bounds, const an_sha256 *key,
                                 an_shared_program **out) {
    an_service *service = call->service;
    an_shared_program *made = calloc(1, sizeof *made);
    if (!made) return an_no_memory(AN_ERROR(call));
    an_code code = an_compile_run(call, parsed, bounds, &made->program);
    if (code == ANNEAL_OK) {
        made->at_rest = an_program_bytes(made->program, false);
        /* A device's copy of the weights is not among what its backend holds. */
        made->bytes = an_max(made->at_rest, an_items_bytes(&parsed->source->weights) + parsed->source->length);
        /* Two equal programs may be compiled at once, one in each lane. The later one is dropped. */
        pthread_mutex_lock(&service->lock);
        an_shared_program *earlier = take(service, key);
        if (!earlier) add(service, key, made);
        pthread_mutex_unlock(&service->lock);
        *out = earlier ? earlier : made;
        if (!earlier) return ANNEAL_OK;
    }
    anneal_program_free(made->program);
    free(made);
    return code;
}

void an_program_cache_evict(an_service *service, an_shared_program *compiled) {
    pthread_mutex_lock(&service->lock);
    evict(service, compiled);
    pthread_mutex_unlock(&service->lock);
}

void an_program_cache_release(an_service *service, an_shared_program *compiled) {
    if (!compiled) return;
    pthread_mutex_lock(&service->lock);
    AN_ASSERT(compiled->users > 0);
    compiled->users--;
    bool was_last = compiled->users == 0;
    if (was_last) evict(service, compiled);
    pthread_mutex_unlock(&service->lock);
    if (!was_last) return;
    /* The counts fall only after the memory has gone. */
    anneal_program_free(compiled->program);
    pthread_mutex_lock(&service->lock);
    service->usage.programs--;
    service->usage.kernel_bytes -= compiled->bytes;
    service->usage.working_bytes -= compiled->working_bytes;
    pthread_mutex_unlock(&service->lock);
    free(compiled);
}
