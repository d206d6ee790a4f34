/* models.c: the private classes of routes A and B. An _ANEModel's `bytes` are its folder. An _ANEInMemoryModel holds
 * its _ANEModel and its descriptor, and its `bytes` are its identifier. */
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "double/objects.h"

#define OBJECT(i) ((object *)a[i])
#define FAIL_WITH_NIL(name)                                                                                            \
    if (fails(name, WORK)) return NULL

static const verdict INJECTED = {3, "an injected fault"}, FINE = {0, ""};

/* One injected fault in two leaves the error nil. */
static word answer(verdict v, word error) {
    if (v.code && (v.code != INJECTED.code || counts.calls % 2)) {
        object *made = new_bytes(ERROR, v.text, strlen(v.text));
        *(object **)error = made;
        made->number = v.code;
    }
    return BOOLEAN(v.code == 0);
}

typedef struct {
    char text[PATH_MAX];
} path;

static path in_folder(const object *model, const char *name) {
    path p;
    (void)snprintf(p.text, sizeof p.text, "%s/%s", model->bytes, name);
    return p;
}

/* ---- What both routes do ---- */

static verdict compile(object *model) {
    REQUIRE(!model->program, "a model was compiled twice");
    return fails("compile", WORK) ? INJECTED : compile_file(in_folder(model, "model.mil").text, false, &model->program);
}

static verdict load(object *model) {
    REQUIRE(!model->loaded, "a model was loaded twice");
    if (fails("load", WORK)) return INJECTED;
    if (!model->program && is_set("stale-cache") && !model->purged)
        return (verdict){4, "the cached program is damaged"};
    REQUIRE(model->program, "a model was loaded before it was compiled");
    verdict v = load_program();
    model->loaded = v.code == 0;
    return v;
}

static verdict unload(object *model) {
    REQUIRE(model->loaded, "a model was unloaded that is not loaded");
    if (fails("unload", TEARDOWN)) return INJECTED;
    model->loaded = false;
    unload_program();
    return FINE;
}

static word purge(object *model) {
    model->purged = true;
    return NULL;
}

static word is_compiled(const object *model) {
    bool failed = fails("compiledModelExists", WORK);
    return BOOLEAN(!failed && (model->program || (is_set("stale-cache") && !model->purged)));
}

static object *describe_port(const port *p, bool is_output) {
    const an_type *t = &p->type;
    long height = t->rank >= 2 ? t->dims[t->rank - 2] : 1, channels = t->rank >= 3 ? t->dims[t->rank - 3] : 1,
         row = (long)p->row_stride;
    object *entry = new_object(DICTIONARY);
    char name[256];
    (void)snprintf(name, sizeof name, "%s%s", p->name, is_output ? "@output" : "");
    put(entry, "Name", new_string(name));
    put(entry, "Type", new_string(t->dtype == AN_FP16 ? "Float16" : t->dtype == AN_FP32 ? "Float32" : "Int"));
    const struct {
        const char *key;
        long value;
    } numbers[] = {{"Batches", (long)p->rows / height / channels},
                   {"Channels", channels},
                   {"Height", height},
                   {"Width", t->rank ? t->dims[t->rank - 1] : 1},
                   {"RowStride", row},
                   {"PlaneStride", height * row},
                   {"DepthStride", channels * height * row},
                   {"BatchStride", channels * height * row}};
    for (size_t i = 0; i < AN_COUNT(numbers); i++) put(entry, numbers[i].key, new_number(numbers[i].value));
    return entry;
}

static word attributes(const object *model) {
    FAIL_WITH_NIL("modelAttributes");
    object *all = new_object(DICTIONARY), *networks = new_object(ARRAY);
    if (!model->loaded || is_set("no-attributes")) return all;
    for (const procedure *p = model->program->procedures; p < model->program->procedures + model->program->count; p++) {
        object *network = new_object(DICTIONARY);
        for (int side = 0; side < 2; side++) {
            object *list = new_object(ARRAY);
            for (size_t i = 0; i < p->counts[side]; i++) hold(list, describe_port(&p->ports[side][i], side));
            put(network, side ? "LiveOutputList" : "LiveInputList", list);
        }
        hold(networks, network);
    }
    put(all, "NetworkStatusList", networks);
    return all;
}

static const procedure *procedure_of(const object *model, long index) {
    REQUIRE(model->loaded, "a model was used that is not loaded");
    REQUIRE(index >= 0 && (size_t)index < model->program->count,
            "there is no procedure %ld, and the device would not say so", index);
    return &model->program->procedures[index];
}

/* A request holds its inputs, their indices, its outputs and theirs. */
static bool gather(const procedure *p, const object *request, int side, uint8_t **memory, int access) {
    const object *wrappers = request->items[2 * (size_t)side], *indices = request->items[2 * side + 1];
    REQUIRE(wrappers->count == p->counts[side], "a request has %zu surfaces for %zu ports", wrappers->count,
            p->counts[side]);
    bool fits = true;
    for (size_t i = 0; i < wrappers->count; i++) {
        const object *surface = wrappers->items[i]->items[0];
        size_t slot = (size_t)indices->items[i]->number - p->first_symbol[side];
        REQUIRE(slot < p->counts[side], "a request's index is not among its procedure's symbols");
        REQUIRE(!surface->locked, "a surface is locked during an evaluation");
        fits &= surface->length >= p->ports[side][slot].rows * p->ports[side][slot].row_stride;
        if (is_set("surface-too-small"))
            fits &= surface->length >= 49152 && surface->length == wrappers->items[0]->items[0]->length;
        REQUIRE(mprotect(surface->bytes, surface->length, access) == 0, "mprotect failed");
        memory[slot] = (uint8_t *)surface->bytes;
    }
    return fits;
}

static verdict evaluate(const object *model, const object *request) {
    if (fails("evaluate", WORK)) return INJECTED;
    const procedure *p = procedure_of(model, request->number);
    uint8_t *memory[2][MOST_PORTS];
    bool fits = !is_set("virtual");
    for (int side = 0; side < 2; side++) fits &= gather(p, request, side, memory[side], PROT_READ | PROT_WRITE);
    if (fits) execute(p, memory[0], memory[1]);
    for (int side = 0; side < 2; side++) (void)gather(p, request, side, memory[side], PROT_NONE);
    if (fits) return FINE;
    return is_set("macos27-errors") ? (verdict){8, "IOSurface smaller than the model expects"}
                                    : (verdict){8, "status=0x1d : statusType=0x9: Program Inference error"};
}

static word symbols(const object *model, word index, int side) {
    FAIL_WITH_NIL("symbolIndices");
    const procedure *p = procedure_of(model, (long)(unsigned)(uintptr_t)index);
    object *set = new_object(INDEX_SET);
    set->number = (long)p->first_symbol[side];
    set->length = p->counts[side];
    return set;
}

METHOD(input_symbols) { return symbols(self, a[0], 0); }
METHOD(output_symbols) { return symbols(self, a[0], 1); }

METHOD(wrap_surface) {
    FAIL_WITH_NIL("objectWithIOSurface");
    return hold(new_object(WRAPPER), OBJECT(0));
}

METHOD(make_request) {
    FAIL_WITH_NIL("request");
    object *request = new_object(REQUEST);
    for (size_t i = 0; i < 4; i++) {
        REQUIRE(OBJECT(i)->count == OBJECT(i ^ 1)->count, "a request's surfaces and indices differ in number");
        for (size_t j = 0; j < OBJECT(i)->count; j++)
            (void)expect(OBJECT(i)->items[j], i % 2 ? NUMBER : WRAPPER, "in a request");
        hold(request, OBJECT(i));
    }
    request->number = OBJECT(6)->number;
    return request;
}

/* ---- Route A ---- */

static uint64_t hash(const object *data) {
    uint64_t sum = 0xCBF29CE484222325U;
    for (size_t i = 0; data && i < data->length; i++) sum = (sum ^ (uint8_t)data->bytes[i]) * 0x100000001B3U;
    return sum;
}

/* It holds the text, and the weights' data if there are any. */
METHOD(make_descriptor) {
    FAIL_WITH_NIL("modelWithMILText");
    REQUIRE(OBJECT(0)->length && OBJECT(0)->bytes[OBJECT(0)->length - 1], "the MIL text is empty, or ends with a zero");
    object *descriptor = hold(new_object(DESCRIPTOR), OBJECT(0));
    if (!OBJECT(1)->count) return descriptor;
    const object *entry = expect(get(OBJECT(1), "@model_path/weights/weight.bin"), DICTIONARY, "the weights' entry");
    REQUIRE(OBJECT(1)->count == 2 || !is_set("multi-weight-file"), "there are several weight files");
    REQUIRE(expect(get(entry, "offset"), NUMBER, "the weights' offset")->number == 0, "the weights' offset is not 0");
    return hold(descriptor, expect(get(entry, "data"), DATA, "the weights' data"));
}

METHOD(make_in_memory) {
    FAIL_WITH_NIL("inMemoryModelWithDescriptor");
    const char *temporary = getenv("TMPDIR");
    char name[64];
    path folder;
    (void)snprintf(name, sizeof name, "%016" PRIX64 "_%016" PRIX64 "_0", hash(OBJECT(0)->items[0]),
                   hash(OBJECT(0)->count > 1 ? OBJECT(0)->items[1] : NULL));
    (void)snprintf(folder.text, sizeof folder.text, "%s/%s", temporary ? temporary : "/tmp", name);
    return hold(hold(new_bytes(IN_MEMORY, name, strlen(name)), new_bytes(MODEL, folder.text, strlen(folder.text))),
                OBJECT(0));
}

/* The system's cache goes by the identifier, so one identifier must never stand for two sets of weights. */
static void check_identifier(const object *self) {
    static struct { uint64_t name, weights; } seen[1024];
    an_buffer file = {0};
    (void)an_read_text(in_folder(self->items[0], "weights/weight.bin").text, 1 << 22, &file, NULL);
    uint64_t name = hash(self), weights = hash(&(object){.bytes = file.data, .length = file.length});
    an_buffer_free(&file);
    size_t at = name % AN_COUNT(seen);
    REQUIRE(seen[at].name != name || seen[at].weights == weights, "two sets of weights have one identifier");
    seen[at].name = name;
    seen[at].weights = weights;
}

METHOD(compile_in_memory) {
    object *model = self->items[0];
    const object *descriptor = self->items[1], *text = descriptor->items[0];
    an_buffer staged = {0};
    REQUIRE(an_read_text(in_folder(model, "model.mil").text, SIZE_MAX / 2, &staged, NULL) == ANNEAL_OK &&
                staged.length == text->length && memcmp(staged.data, text->bytes, text->length) == 0,
            "model.mil is not staged as it was described");
    an_buffer_free(&staged);
    check_identifier(self);
    for (size_t i = 0; i < descriptor->count; i++)
        (void)an_write_file(in_folder(model, i ? "data" : "net.plist").text, descriptor->items[i]->bytes,
                            descriptor->items[i]->length, NULL);
    return answer(compile(model), a[2]);
}

METHOD(identifier) { return fails("hexStringIdentifier", WORK) ? NULL : new_string(self->bytes); }
METHOD(local_path) { return fails("localModelPath", WORK) ? NULL : new_string(self->items[0]->bytes); }
METHOD(inner_model) { return fails("innerModel", WORK) ? NULL : self->items[0]; }
METHOD(exists_in_memory) { return is_compiled(self->items[0]); }
METHOD(purge_in_memory) { return purge(self->items[0]); }
METHOD(load_in_memory) { return answer(load(self->items[0]), a[2]); }
METHOD(attributes_in_memory) { return attributes(self->items[0]); }
METHOD(evaluate_in_memory) { return answer(evaluate(self->items[0], OBJECT(2)), a[3]); }
METHOD(unload_in_memory) { return answer(unload(self->items[0]), a[1]); }

/* ---- Route B ---- */

static bool says(const object *options, const char *key, const char *value) {
    const object *found = get(options, key);
    return found && strcmp(expect(found, STRING, key)->bytes, value) == 0;
}

METHOD(compile_by_client) {
    if (says(OBJECT(1), "kANEFModelType", "kANEFModelMIL") && says(OBJECT(1), "kANEFNetPlistFilenameKey", "model.mil"))
        return answer(compile(OBJECT(0)), a[3]);
    return answer((verdict){1, "cannot open model.espresso.net"}, a[3]);
}

METHOD(connection) { return fails("sharedConnection", WORK) ? NULL : new_object(CLIENT); }
METHOD(model_at) { return fails("modelAtURL", WORK) ? NULL : new_bytes(MODEL, OBJECT(0)->bytes, OBJECT(0)->length); }
METHOD(model_attributes) { return attributes(self); }
METHOD(exists_by_client) { return is_compiled(OBJECT(0)); }
METHOD(purge_by_client) { return purge(OBJECT(0)); }
METHOD(load_by_client) { return answer(load(OBJECT(0)), a[3]); }
METHOD(unload_by_client) { return answer(unload(OBJECT(0)), a[3]); }
METHOD(evaluate_by_client) { return answer(evaluate(OBJECT(0), OBJECT(2)), a[4]); }

/* ---- The device ---- */

METHOD(has_ane) { return BOOLEAN(true); }
METHOD(is_virtual) { return BOOLEAN(is_set("virtual")); }
METHOD(cores) { return WORD(16); }
METHOD(architecture) { return new_string("test double"); }

const method device_methods[] = {
    {"_ANEIOSurfaceObject", "+objectWithIOSurface:", "@24@0:8^{__IOSurface=}16", "F", wrap_surface},
    {"_ANERequest", "+requestWithInputs:inputIndices:outputs:outputIndices:weightsBuffer:perfStats:procedureIndex:",
     "@72@0:8@16@24@32@40@48@56@64", "AAAA00N", make_request},
    {"_ANEInMemoryModelDescriptor", "+modelWithMILText:weights:optionsPlist:", "@40@0:8@16@24@32", "DY0",
     make_descriptor},
    {"_ANEInMemoryModel", "+inMemoryModelWithDescriptor:", "@24@0:8@16", "P", make_in_memory},
    {"_ANEInMemoryModel", "-hexStringIdentifier", "@16@0:8", "", identifier},
    {"_ANEInMemoryModel", "-localModelPath", "@16@0:8", "", local_path},
    {"_ANEInMemoryModel", "-model", "@16@0:8", "", inner_model},
    {"_ANEInMemoryModel", "-compiledModelExists", "B16@0:8", "", exists_in_memory},
    {"_ANEInMemoryModel", "-purgeCompiledModel", "v16@0:8", "", purge_in_memory},
    {"_ANEInMemoryModel", "-compileWithQoS:options:error:", "B36@0:8I16@20^@28", "qYe", compile_in_memory},
    {"_ANEInMemoryModel", "-loadWithQoS:options:error:", "B36@0:8I16@20^@28", "qYe", load_in_memory},
    {"_ANEInMemoryModel", "-modelAttributes", "@16@0:8", "", attributes_in_memory},
    {"_ANEInMemoryModel", "-evaluateWithQoS:options:request:error:", "B44@0:8I16@20@28^@36", "qYRe",
     evaluate_in_memory},
    {"_ANEInMemoryModel", "-unloadWithQoS:error:", "B28@0:8I16^@20", "qe", unload_in_memory},
    {"_ANEModel", "+modelAtURL:key:", "@32@0:8@16@24", "US", model_at},
    {"_ANEModel", "-modelAttributes", "@16@0:8", "", model_attributes},
    {"_ANEModel", "-inputSymbolIndicesForProcedureIndex:", "@20@0:8I16", ".", input_symbols},
    {"_ANEModel", "-outputSymbolIndicesForProcedureIndex:", "@20@0:8I16", ".", output_symbols},
    {"_ANEClient", "+sharedConnection", "@16@0:8", "", connection},
    {"_ANEClient", "-compiledModelExistsFor:", "B24@0:8@16", "M", exists_by_client},
    {"_ANEClient", "-purgeCompiledModel:", "v24@0:8@16", "M", purge_by_client},
    {"_ANEClient", "-compileModel:options:qos:error:", "B44@0:8@16@24I32^@36", "MYqe", compile_by_client},
    {"_ANEClient", "-loadModel:options:qos:error:", "B44@0:8@16@24I32^@36", "MYqe", load_by_client},
    {"_ANEClient", "-unloadModel:options:qos:error:", "B44@0:8@16@24I32^@36", "MYqe", unload_by_client},
    {"_ANEClient", "-evaluateWithModel:options:request:qos:error:", "B52@0:8@16@24@32I40^@44", "MYRqe",
     evaluate_by_client},
    {"_ANEDeviceInfo", "+hasANE", "B16@0:8", "", has_ane},
    {"_ANEDeviceInfo", "+isVirtualMachine", "B16@0:8", "", is_virtual},
    {"_ANEDeviceInfo", "+numANECores", "I16@0:8", "", cores},
    {"_ANEDeviceInfo", "+aneArchitectureType", "@16@0:8", "", architecture},
    {0},
};
