/* e5rt.c: route C. Each handle has a kind, and is released once. */
#include <stdlib.h>
#include <sys/stat.h>

#include "double/double.h"

typedef enum { CONFIG = 0x5E570, COMPILER, OPTIONS, LIBRARY, FUNCTION, SETTINGS, OPERATION, PORT, BUFFER, STREAM } kind;

typedef struct handle {
    kind kind;
    int settings, users;   /* how many have been set; how many handles have it as their parent */
    struct handle *parent; /* which must outlive it */
    compiled *program;     /* of a library */
    uint8_t *memory;       /* of a buffer */
    size_t size;
    int side;                      /* of a port; `size` is its slot */
    uint8_t *bound[2][MOST_PORTS]; /* of an operation */
} handle;

static handle *expect(handle *h, kind wanted) {
    if (!h || h->kind != wanted) violation("an e5rt handle is of the wrong kind, or was released");
    return h;
}

static handle *make(handle **out, kind its, handle *parent) {
    handle *h = allocate(sizeof *h);
    *out = h;
    h->kind = its;
    h->parent = parent;
    if (parent) parent->users++;
    counts.handles++;
    return h;
}

static const procedure *procedure_of(const handle *h) {
    while (!h->program) h = h->parent;
    return h->program->procedures;
}

/* CALL(name, parameters, statement): the statement may set `status`. */
#define CALL(name, parameters, ...)                                                                                    \
    static int64_t name parameters {                                                                                   \
        enter();                                                                                                       \
        int64_t status = fails(#name, WORK) ? 3 : 0;                                                                   \
        if (!status) __VA_ARGS__;                                                                                      \
        leave();                                                                                                       \
        return status;                                                                                                 \
    }

static void set(handle *h, kind its, bool right, const char *what) {
    REQUIRE(right, "e5rt: %s", what);
    expect(h, its)->settings++;
}

static bool is_folder(const char *path) {
    struct stat about;
    return stat(path, &about) == 0 && S_ISDIR(about.st_mode);
}

static int64_t compile(handle *compiler, const char *path, handle *options, handle **out) {
    REQUIRE(expect(compiler, COMPILER) && expect(options, OPTIONS)->settings == 3, "e5rt: an option was not set");
    compiled *program = NULL;
    if (compile_file(path, true, &program).code) return 11;
    make(out, LIBRARY, NULL)->program = program;
    return 0;
}

static int64_t load(handle **out, handle *settings) {
    REQUIRE(expect(settings, SETTINGS)->settings == 2, "e5rt: an operation's option was not set");
    if (load_program().code) return 54;
    make(out, OPERATION, settings);
    return 0;
}

static void find_port(handle *operation, const char *name, int side, handle **out) {
    const procedure *p = procedure_of(expect(operation, OPERATION));
    handle *h = make(out, PORT, operation);
    while (h->size < p->counts[side] && strcmp(p->ports[side][h->size].name, name) != 0) h->size++;
    REQUIRE(h->size < p->counts[side], "e5rt: there is no port named %s", name);
    h->side = side;
}

static void new_buffer(handle **out, uint64_t bytes, uint32_t flags) {
    REQUIRE(bytes % 64 == 0 && flags == 0, "e5rt: a buffer's size or flags are odd");
    handle *h = make(out, BUFFER, NULL);
    h->size = bytes;
    h->memory = memset(allocate(bytes), 0x7E, bytes);
}

static void bind(handle *to, handle *buffer) {
    const port *p = &procedure_of(expect(to, PORT))->ports[to->side][to->size];
    REQUIRE(expect(buffer, BUFFER)->size >= p->rows * p->row_stride, "e5rt: a buffer is too small for %s", p->name);
    REQUIRE(!to->parent->settings, "e5rt: a port was bound after its operation was encoded");
    to->parent->bound[to->side][to->size] = buffer->memory;
}

static void encode(handle *stream, handle *operation) {
    REQUIRE(!expect(stream, STREAM)->parent, "e5rt: a stream was encoded twice");
    const procedure *p = procedure_of(expect(operation, OPERATION));
    for (int side = 0; side < 2; side++)
        for (size_t i = 0; i < p->counts[side]; i++)
            REQUIRE(operation->bound[side][i], "e5rt: %s is not bound", p->ports[side][i].name);
    stream->parent = operation;
    operation->users++;
    operation->settings++;
}

static int64_t run(handle *stream) {
    const handle *operation = expect(expect(stream, STREAM)->parent, OPERATION);
    if (!is_set("virtual")) execute(procedure_of(operation), operation->bound[0], operation->bound[1]);
    return is_set("virtual");
}

CALL(config_create, (handle * *out), make(out, CONFIG, NULL))
CALL(config_set_cache, (handle * h, const char *folder),
     set(h, CONFIG, is_folder(folder), "the cache's folder does not exist"))
CALL(compiler_create, (handle * *out, handle *config), make(out, COMPILER, expect(config, CONFIG)))
CALL(options_create, (handle * *out), make(out, OPTIONS, NULL))
CALL(options_set_devices, (handle * h, uint64_t mask), set(h, OPTIONS, mask == 4, "it may fall back without a word"))
CALL(options_set_force, (handle * h, int force), set(h, OPTIONS, force == 1, "an old compile may be used"))
CALL(options_set_segmenter, (handle * h, const char *name),
     set(h, OPTIONS, strcmp(name, "graph") == 0, "there is no such segmenter"))
CALL(compile_program, (handle * h, const char *path, handle *options, handle **out),
     status = compile(h, path, options, out))
CALL(function_retain, (handle * h, const char *name, handle **out),
     set(make(out, FUNCTION, expect(h, LIBRARY)), FUNCTION, strcmp(name, procedure_of(h)->name) == 0,
         "there is no such function"))
CALL(settings_create, (handle * *out, handle *function), make(out, SETTINGS, expect(function, FUNCTION)))
CALL(settings_set_name, (handle * h, const char *name), set(h, SETTINGS, *name, "an operation has no name"))
CALL(settings_set_buffers, (handle * h, int own), set(h, SETTINGS, own == 1, "there are no intermediate buffers"))
CALL(load_operation, (handle * *out, handle *settings), status = load(out, settings))
CALL(input_port, (handle * h, const char *name, handle **out), find_port(h, name, 0, out))
CALL(output_port, (handle * h, const char *name, handle **out), find_port(h, name, 1, out))
CALL(buffer_create, (handle * *out, uint64_t bytes, uint32_t flags), new_buffer(out, bytes, flags))
CALL(buffer_address, (handle * h, void **out), *out = expect(h, BUFFER)->memory)
CALL(port_bind, (handle * h, handle *buffer), bind(h, buffer))
CALL(stream_create, (handle * *out), make(out, STREAM, NULL))
CALL(stream_encode, (handle * h, handle *operation), encode(h, operation))
CALL(evaluate_stream, (handle * h), status = run(h))

static int64_t let_go(handle **held, kind its) {
    enter();
    handle *h = expect(*held, its);
    REQUIRE(!h->users, "e5rt: a handle was released before what was made from it");
    if (h->parent) h->parent->users--;
    if (its == OPERATION) unload_program();
    free_compiled(h->program);
    free(h->memory);
    free(h);
    *held = NULL;
    counts.handles--;
    if (counts.handles == 0) publish();
    leave();
    return 0;
}

// clang-format off
#define RELEASES(R) \
    R(e5_compiler_config_options, CONFIG) R(e5_compiler, COMPILER) R(e5_compiler_options, OPTIONS) \
    R(program_library, LIBRARY) R(program_function, FUNCTION) R(precompiled_compute_op_create_options, SETTINGS) \
    R(execution_stream_operation, OPERATION) R(io_port, PORT) R(buffer_object, BUFFER) R(execution_stream, STREAM)
// clang-format on
#define RELEASE(name, its)                                                                                             \
    static int64_t name##_release(handle **held) { return let_go(held, its); }
RELEASES(RELEASE)

#define E5RT(name, function) {"e5rt_" #name, (void *)(function)},
#define RELEASE_SYMBOL(name, its) E5RT(name##_release, name##_release)
// clang-format off
const symbol e5rt_symbols[] = {
    E5RT(e5_compiler_config_options_create, config_create)
    E5RT(e5_compiler_config_options_set_cache_bundle_location, config_set_cache)
    E5RT(e5_compiler_create_with_config, compiler_create)
    E5RT(e5_compiler_options_create, options_create)
    E5RT(e5_compiler_options_set_compute_device_types_mask, options_set_devices)
    E5RT(e5_compiler_options_set_force_recompilation, options_set_force)
    E5RT(e5_compiler_options_set_segmenter, options_set_segmenter)
    E5RT(e5_compiler_compile, compile_program)
    E5RT(program_library_retain_program_function, function_retain)
    E5RT(precompiled_compute_op_create_options_create_with_program_function, settings_create)
    E5RT(precompiled_compute_op_create_options_set_operation_name, settings_set_name)
    E5RT(precompiled_compute_op_create_options_set_allocate_intermediate_buffers, settings_set_buffers)
    E5RT(execution_stream_operation_create_precompiled_compute_operation_with_options, load_operation)
    E5RT(execution_stream_operation_retain_input_port, input_port)
    E5RT(execution_stream_operation_retain_output_port, output_port)
    E5RT(buffer_object_alloc, buffer_create)
    E5RT(buffer_object_get_data_ptr, buffer_address)
    E5RT(io_port_bind_buffer_object, port_bind)
    E5RT(execution_stream_create, stream_create)
    E5RT(execution_stream_encode_operation, stream_encode)
    E5RT(execution_stream_execute_sync, evaluate_stream)
    RELEASES(RELEASE_SYMBOL)
    {0},
};
// clang-format on
