/* e5rt.c: route C, the plain C runtime of Apple's Espresso framework. It takes one function in a program. Ports are
 * bound by name, and their buffers are dense. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "backend/ane/staging.h"
#include "base/assert.h"

#define FRAMEWORK "/System/Library/PrivateFrameworks/Espresso.framework/Espresso"
enum { ONLY_THE_ANE = 4 }; /* a mask of devices; with more bits the runtime could silently use another */

typedef void *handle;
#define FUNCTIONS(F)                                                                                                   \
    F(e5_compiler_config_options_create, handle *)                                                                     \
    F(e5_compiler_config_options_set_cache_bundle_location, handle, const char *)                                      \
    F(e5_compiler_create_with_config, handle *, handle)                                                                \
    F(e5_compiler_options_create, handle *)                                                                            \
    F(e5_compiler_options_set_compute_device_types_mask, handle, uint64_t)                                             \
    F(e5_compiler_options_set_force_recompilation, handle, int)                                                        \
    F(e5_compiler_options_set_segmenter, handle, const char *)                                                         \
    F(e5_compiler_compile, handle, const char *, handle, handle *)                                                     \
    F(program_library_retain_program_function, handle, const char *, handle *)                                         \
    F(precompiled_compute_op_create_options_create_with_program_function, handle *, handle)                            \
    F(precompiled_compute_op_create_options_set_operation_name, handle, const char *)                                  \
    F(precompiled_compute_op_create_options_set_allocate_intermediate_buffers, handle, int)                            \
    F(execution_stream_operation_create_precompiled_compute_operation_with_options, handle *, handle)                  \
    F(execution_stream_operation_retain_input_port, handle, const char *, handle *)                                    \
    F(execution_stream_operation_retain_output_port, handle, const char *, handle *)                                   \
    F(buffer_object_alloc, handle *, uint64_t, uint32_t)                                                               \
    F(buffer_object_get_data_ptr, handle, void **)                                                                     \
    F(io_port_bind_buffer_object, handle, handle)                                                                      \
    F(execution_stream_create, handle *)                                                                               \
    F(execution_stream_encode_operation, handle, handle)                                                               \
    F(execution_stream_execute_sync, handle)                                                                           \
    F(execution_stream_release, handle *)                                                                              \
    F(buffer_object_release, handle *)                                                                                 \
    F(io_port_release, handle *)                                                                                       \
    F(execution_stream_operation_release, handle *)                                                                    \
    F(precompiled_compute_op_create_options_release, handle *)                                                         \
    F(program_function_release, handle *)                                                                              \
    F(program_library_release, handle *)                                                                               \
    F(e5_compiler_options_release, handle *)                                                                           \
    F(e5_compiler_release, handle *)                                                                                   \
    F(e5_compiler_config_options_release, handle *)

#define POINTER(name, ...) int64_t (*name)(__VA_ARGS__);
#define SYMBOL(name, ...) {"e5rt_" #name, &e5rt.name},
static struct { FUNCTIONS(POINTER) } e5rt;

typedef struct {
    handle config, compiler, options, library, function, settings, operation, stream;
    struct binding {
        handle port, buffer;
    } bindings[];
} handles;

static an_code check(an_buffer *notes, an_error *error) {
    (void)notes;
    const an_library_symbol symbols[] = {FUNCTIONS(SYMBOL)};
    return an_library_load(FRAMEWORK, symbols, AN_COUNT(symbols), error);
}

/* Only the status is known. The runtime prints the reason to standard error, and the function that would give it
 * returns a C++ string. */
static an_code judge(an_ane_program *p, int64_t status, const char *name) {
    an_code code = strcmp(name, "e5_compiler_compile") == 0 ? ANNEAL_UNSUPPORTED : ANNEAL_BACKEND;
    return status ? an_fail(&p->outcome, code, "e5rt_%s failed with status %" PRId64, name, status) : ANNEAL_OK;
}
#define OUTCOME(name, ...) judge(p, e5rt.name(__VA_ARGS__), #name)
#define CALL(...) AN_TRY(OUTCOME(__VA_ARGS__))
#define RELEASE(name, held) (void)((held) && e5rt.name##_release(&(held)))

static an_code compile(an_ane_program *p, handles *h, const char *path) {
    CALL(e5_compiler_config_options_create, &h->config);
    CALL(e5_compiler_config_options_set_cache_bundle_location, h->config, p->folder);
    CALL(e5_compiler_create_with_config, &h->compiler, h->config);
    CALL(e5_compiler_options_create, &h->options);
    CALL(e5_compiler_options_set_compute_device_types_mask, h->options, ONLY_THE_ANE);
    CALL(e5_compiler_options_set_force_recompilation, h->options, 1);
    CALL(e5_compiler_options_set_segmenter, h->options, "graph");
    CALL(e5_compiler_compile, h->compiler, path, h->options, &h->library);
    CALL(program_library_retain_program_function, h->library, p->functions->name, &h->function);
    CALL(precompiled_compute_op_create_options_create_with_program_function, &h->settings, h->function);
    CALL(precompiled_compute_op_create_options_set_operation_name, h->settings, p->functions->name);
    CALL(precompiled_compute_op_create_options_set_allocate_intermediate_buffers, h->settings, 1);
    return OUTCOME(execution_stream_operation_create_precompiled_compute_operation_with_options, &h->operation,
                   h->settings);
}

static an_code bind_side(an_ane_program *p, const handles *h, int side, struct binding *binding) {
    an_ane_port *ports = p->functions->ports[side];
    for (size_t i = 0; i < p->block_counts[side]; i++) {
        an_ane_usual_layout(&ports[i], 1);
        p->block_bytes[side] = an_max(p->block_bytes[side], an_round_up(an_ane_port_bytes(&ports[i]), 64));
    }
    for (size_t i = 0; i < p->block_counts[side]; i++, binding++) {
        void **memory = &p->blocks[side][ports[i].slot];
        if (side == AN_IN)
            CALL(execution_stream_operation_retain_input_port, h->operation, ports[i].name, &binding->port);
        else
            CALL(execution_stream_operation_retain_output_port, h->operation, ports[i].name, &binding->port);
        CALL(buffer_object_alloc, &binding->buffer, p->block_bytes[side], 0);
        CALL(buffer_object_get_data_ptr, binding->buffer, memory);
        CALL(io_port_bind_buffer_object, binding->port, binding->buffer);
        memset(*memory, 0, p->block_bytes[side]);
    }
    return ANNEAL_OK;
}

static an_code load(an_ane_program *p) {
    AN_ASSERT(p->function_count == 1);
    size_t ports = p->block_counts[AN_IN] + p->block_counts[AN_OUT];
    handles *h = an_arena_alloc(&p->arena, sizeof *h + ports * sizeof *h->bindings);
    if (!h) return an_no_memory(&p->outcome);
    p->handles = h;
    AN_TRY(an_ane_stage_at(p, NULL));
    AN_TRY(an_ane_stage_files(p));
    char *path = an_path_join(p->folder, "model.mil");
    an_code code = path ? compile(p, h, path) : an_no_memory(&p->outcome);
    free(path);
    if (code != ANNEAL_OK) return code;
    AN_TRY(bind_side(p, h, AN_IN, h->bindings));
    AN_TRY(bind_side(p, h, AN_OUT, h->bindings + p->block_counts[AN_IN]));
    CALL(execution_stream_create, &h->stream);
    return OUTCOME(execution_stream_encode_operation, h->stream, h->operation);
}

static an_code evaluate(an_ane_program *p) {
    return OUTCOME(execution_stream_execute_sync, ((handles *)p->handles)->stream);
}

static void unload(an_ane_program *p) {
    handles *h = p->handles;
    if (!h) return;
    RELEASE(execution_stream, h->stream);
    for (size_t i = 0; i < p->block_counts[AN_IN] + p->block_counts[AN_OUT]; i++) {
        RELEASE(buffer_object, h->bindings[i].buffer);
        RELEASE(io_port, h->bindings[i].port);
    }
    RELEASE(execution_stream_operation, h->operation);
    RELEASE(precompiled_compute_op_create_options, h->settings);
    RELEASE(program_function, h->function);
    RELEASE(program_library, h->library);
    RELEASE(e5_compiler_options, h->options);
    RELEASE(e5_compiler, h->compiler);
    RELEASE(e5_compiler_config_options, h->config);
}

static void *map(const an_ane_program *p, int side, size_t slot) { return p->blocks[side][slot]; }

const an_ane_route an_ane_e5rt_route = {
    .letter = 'C',
    .weights = "weights.bin",
    .check = check,
    .load = load,
    .evaluate = evaluate,
    .unload = unload,
    .map = map,
};
