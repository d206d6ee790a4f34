#include "backend/ane/requests.h"

#include "backend/ane/staging.h"

/* A multiple of this meets every rule that has been reported about a surface's size and alignment. */
enum { SURFACE_GRAIN = 65536, ROW_ALIGNMENT = 64, READ_ONLY = 1 };
#define LARGEST_SURFACE ((size_t)1 << 34)

static const an_objc *const o = &an_apple;

an_code an_ane_fail_with(an_ane_program *p, an_code code, const char *doing, an_objc_id failure) {
    failure = an_objc_of_class(o, failure, AN_MSG_ERROR_CODE);
    const char *said = an_objc_text(o, AN_SEND(o, failure, DESCRIPTION));
    if (!said) return an_fail(&p->outcome, code, "%s failed, and the system gave no reason", doing);
    return an_fail(&p->outcome, code, "%s failed (code %ld): %s", doing, (long)AN_SEND_WORD(o, failure, ERROR_CODE),
                   said);
}

static an_code persist(an_ane_program *p, bool (*attempt)(const an_ane_program *, an_objc_id *), bool compiling) {
    for (int tries = 1;; tries++) {
        an_objc_id failure = NULL;
        if (attempt(p, &failure)) return ANNEAL_OK;
        an_code code = an_ane_fail_with(p, compiling ? ANNEAL_UNSUPPORTED : ANNEAL_BACKEND,
                                        compiling ? "compiling" : "loading", failure);
        if (!an_ane_retry(p, compiling, tries)) return code;
    }
}

an_code an_ane_compile_and_load(an_ane_program *p, const an_ane_compiler *compiler) {
    an_objc_id ignored = NULL;
    if (compiler->is_compiled(p)) {
        p->loaded = compiler->load(p, &ignored);
        if (p->loaded) return ANNEAL_OK;
        compiler->purge(p);
    }
    AN_TRY(an_ane_stage_files(p));
    AN_TRY(persist(p, compiler->compile, true));
    AN_TRY(persist(p, compiler->load, false));
    p->loaded = true;
    return ANNEAL_OK;
}

/* ---- Strides ---- */

static size_t count_of(an_objc_id array) { return AN_SEND_WORD(o, an_objc_of_class(o, array, AN_MSG_COUNT), COUNT); }

static size_t number_at(an_objc_id entry, const char *key, size_t otherwise) {
    an_objc_id number = an_objc_of_class(o, an_objc_entry(o, entry, key), AN_MSG_NUMBER_VALUE);
    return number ? AN_SEND_WORD(o, number, NUMBER_VALUE) : otherwise;
}

static an_objc_id find_entry(an_objc_id attributes, int side, const char *name) {
    an_objc_id networks = an_objc_entry(o, attributes, "NetworkStatusList");
    size_t length = strlen(name);
    size_t networks_count = count_of(networks);
    for (size_t i = 0; i < networks_count; i++) {
        an_objc_id list = an_objc_entry(o, AN_SEND(o, networks, ITEM, AN_WORD(i)),
                                        side == AN_IN ? "LiveInputList" : "LiveOutputList");
        size_t count = count_of(list);
        for (size_t j = 0; j < count; j++) {
            an_objc_id entry = AN_SEND(o, list, ITEM, AN_WORD(j));
            const char *found = an_objc_text(o, an_objc_entry(o, entry, "Name"));
            if (found && strncmp(found, name, length) == 0 &&
                (!found[length] || strcmp(found + length, "@output") == 0))
                return entry;
        }
    }
    return NULL;
}

/* Whether the sizes hold exactly the tensor's elements, and each axis's stride leaves room for the axes after it. */
static bool is_sound(const an_ane_port *port) {
    size_t elements = 1, extent = port->strides[AN_PORT_AXES - 1];
    for (int i = AN_PORT_AXES - 1; i >= 0; i--) {
        if (port->sizes[i] > INT32_MAX || __builtin_mul_overflow(elements, port->sizes[i], &elements)) return false;
        if (port->sizes[i] == 1 && i) continue;
        if (port->strides[i] < extent || port->strides[i] > LARGEST_SURFACE) return false;
        if (__builtin_mul_overflow(port->sizes[i], port->strides[i], &extent)) return false;
    }
    return elements == (size_t)an_type_elements(&port->type, 0) && extent <= LARGEST_SURFACE;
}

static an_code read_layout(an_ane_program *p, an_objc_id attributes, int side, an_ane_port *port) {
    static const char *const sizes[] = {"Batches", "Channels", "Depth", "Height", "Width"};
    static const char *const strides[] = {"BatchStride", "PlaneStride", "DepthStride", "RowStride"};
    an_ane_usual_layout(port, ROW_ALIGNMENT);
    an_objc_id entry = find_entry(attributes, side, port->name);
    if (!entry) return ANNEAL_OK; /* the check against the CPU will tell */
    for (size_t i = 0; i < AN_COUNT(sizes); i++) port->sizes[i] = number_at(entry, sizes[i], 1);
    for (size_t i = 0; i < AN_COUNT(strides); i++) port->strides[i] = number_at(entry, strides[i], 0);
    const char *type = an_objc_text(o, an_objc_entry(o, entry, "Type"));
    bool same_type = !type || (strstr(type, "Float16") != NULL) == (port->type.dtype == AN_FP16);
    if (same_type && is_sound(port)) return ANNEAL_OK;
    return an_fail(&p->outcome, ANNEAL_UNSUPPORTED,
                   "the device lays %s out as %s in %zu x %zu x %zu x %zu, which is not %s", port->name,
                   type ? type : "something", port->sizes[0], port->sizes[1], port->sizes[3], port->sizes[4],
                   an_type_format(&port->type).text);
}

/* ---- Surfaces and requests ---- */

static uint32_t lock_options(int side) { return side == AN_OUT ? READ_ONLY : 0; }

void *an_ane_map_surface(const an_ane_program *p, int side, size_t slot) {
    void *surface = p->blocks[side][slot];
    if (o->surface_lock(surface, lock_options(side), NULL) != 0) return NULL;
    return o->surface_address(surface);
}

void an_ane_unmap_surface(const an_ane_program *p, int side, size_t slot) {
    (void)o->surface_unlock(p->blocks[side][slot], lock_options(side), NULL);
}

static an_code make_surface(an_ane_program *p, size_t bytes, void **out) {
    size_t numbers[AN_SURFACE_KEYS] = {bytes, bytes, bytes, 1, 1, 0};
    an_objc_id keys[AN_SURFACE_KEYS], values[AN_SURFACE_KEYS];
    for (size_t i = 0; i < AN_SURFACE_KEYS; i++) {
        keys[i] = *o->surface_keys[i];
        values[i] = AN_SEND(o, NULL, NUMBER, AN_WORD(numbers[i]));
    }
    an_objc_id properties = an_objc_dictionary(o, keys, values, AN_SURFACE_KEYS);
    *out = properties ? o->surface_new(properties) : NULL;
    if (!*out || o->surface_size(*out) < bytes || o->surface_lock(*out, 0, NULL) != 0)
        return an_fail(&p->outcome, ANNEAL_BACKEND, "the system gave no surface of %zu bytes", bytes);
    memset(o->surface_address(*out), 0, bytes);
    (void)o->surface_unlock(*out, 0, NULL);
    return ANNEAL_OK;
}

/* Every surface of one side is as large as the largest, since one report says that the device needs that. */
static an_code make_surfaces(an_ane_program *p, an_objc_id attributes, int side) {
    for (const an_ane_function *f = p->functions; f < p->functions + p->function_count; f++)
        for (size_t i = 0; i < f->counts[side]; i++) {
            AN_TRY(read_layout(p, attributes, side, &f->ports[side][i]));
            p->block_bytes[side] =
                an_max(p->block_bytes[side], an_round_up(an_ane_port_bytes(&f->ports[side][i]), SURFACE_GRAIN));
        }
    for (size_t i = 0; i < p->block_counts[side]; i++)
        AN_TRY(make_surface(p, p->block_bytes[side], &p->blocks[side][i]));
    return ANNEAL_OK;
}

/* Fills `lists` with one side's surfaces and their indices. With several functions, the indices count across the whole
 * program. */
static bool list_side(const an_ane_program *p, size_t function, int side, an_objc_id symbols, an_objc_id lists[2]) {
    size_t count = p->functions[function].counts[side], first = 0;
    if (p->function_count > 1) {
        an_objc_id set = side == AN_IN ? AN_SEND(o, symbols, INPUT_SYMBOLS, AN_WORD(function))
                                       : AN_SEND(o, symbols, OUTPUT_SYMBOLS, AN_WORD(function));
        if (AN_SEND_WORD(o, an_objc_of_class(o, set, AN_MSG_FIRST_INDEX), INDEX_COUNT) != count) return false;
        first = AN_SEND_WORD(o, set, FIRST_INDEX);
    }
    for (size_t i = 0; i < 2; i++) lists[i] = AN_SEND(o, NULL, ARRAY, AN_WORD(count));
    for (size_t slot = 0; slot < count; slot++) {
        an_objc_id surface = AN_SEND(o, NULL, WRAP_SURFACE, p->blocks[side][slot]);
        an_objc_id index = AN_SEND(o, NULL, NUMBER, AN_WORD(first + slot));
        if (!surface || !index) return false;
        (void)AN_SEND(o, lists[0], APPEND, surface);
        (void)AN_SEND(o, lists[1], APPEND, index);
    }
    return lists[0] && lists[1];
}

an_code an_ane_make_requests(an_ane_program *p, an_objc_id attributes, an_objc_id symbols) {
    AN_TRY(make_surfaces(p, attributes, AN_IN));
    AN_TRY(make_surfaces(p, attributes, AN_OUT));
    for (size_t i = 0; i < p->function_count; i++) {
        an_objc_id in[2], out[2], request = NULL;
        an_objc_id number = AN_SEND(o, NULL, NUMBER, AN_WORD(i));
        if (number && list_side(p, i, AN_IN, symbols, in) && list_side(p, i, AN_OUT, symbols, out))
            request = AN_SEND(o, NULL, REQUEST, in[0], in[1], out[0], out[1], NULL, NULL, number);
        if (!request)
            return an_fail(&p->outcome, ANNEAL_BACKEND, "the system made no request for %s", p->functions[i].name);
        p->functions[i].request = AN_SEND(o, request, RETAIN);
    }
    return ANNEAL_OK;
}

void an_ane_release_requests(an_ane_program *p) {
    for (size_t i = 0; i < p->function_count; i++) (void)AN_SEND(o, p->functions[i].request, RELEASE);
    for (int side = AN_IN; side <= AN_OUT; side++)
        for (size_t i = 0; i < p->block_counts[side]; i++)
            if (p->blocks[side][i]) o->release(p->blocks[side][i]);
}
