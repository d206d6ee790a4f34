/* in_memory.c: route A, _ANEInMemoryModel. It is never sent setModelURL:, which fails on macOS 27. */
#include "backend/ane/requests.h"
#include "backend/ane/staging.h"
#include "mil/blobs.h"

static const an_objc *const o = &an_apple;

static an_code check(an_buffer *notes, an_error *error) {
    AN_TRY(an_objc_open(&an_apple, error));
    AN_TRY(an_objc_check(&an_apple, AN_REQUESTS, notes, error));
    return an_objc_check(&an_apple, AN_IN_MEMORY, notes, error);
}

static bool is_compiled(const an_ane_program *p) { return AN_ASK(o, p->model, IS_COMPILED); }
static void purge(const an_ane_program *p) { (void)AN_SEND(o, p->model, PURGE); }
static bool compile(const an_ane_program *p, an_objc_id *failure) {
    return AN_ASK(o, p->model, COMPILE, AN_QOS, an_ane_no_options(), failure);
}
static bool load_model(const an_ane_program *p, an_objc_id *failure) {
    return AN_ASK(o, p->model, LOAD, AN_QOS, an_ane_no_options(), failure);
}

/* The compiler reads the weights from the staged file. The framework uses "data" only to make the model's identifier,
 * so it gets a fingerprint, which saves it two copies of the weights. */
static an_objc_id list_weights(const an_ane_program *p) {
    if (!p->weights.length) return an_ane_no_options();
    const char *fingerprint = p->fingerprint.text;
    an_objc_id keys[] = {AN_SEND(o, NULL, STRING, "offset"), AN_SEND(o, NULL, STRING, "data")};
    an_objc_id values[] = {AN_SEND(o, NULL, NUMBER, AN_WORD(0)),
                           AN_SEND(o, NULL, DATA, fingerprint, AN_WORD(strlen(fingerprint)))};
    return an_objc_dictionary(o, (an_objc_id[]){AN_SEND(o, NULL, STRING, AN_MODEL_PATH AN_MERGED_WEIGHTS)},
                              (an_objc_id[]){an_objc_dictionary(o, keys, values, 2)}, 1);
}

static an_code make_model(an_ane_program *p) {
    an_objc_id text = AN_SEND(o, NULL, DATA, p->text.data, AN_WORD(p->text.length)), weights = list_weights(p);
    an_objc_id descriptor = text && weights ? AN_SEND(o, NULL, DESCRIPTOR, text, weights, NULL) : NULL;
    p->model = descriptor ? AN_SEND(o, AN_SEND(o, NULL, IN_MEMORY_MODEL, descriptor), RETAIN) : NULL;
    const char *name = an_objc_text(o, AN_SEND(o, p->model, IDENTIFIER));
    const char *folder = an_objc_text(o, AN_SEND(o, p->model, LOCAL_PATH));
    if (!name || !folder || !*name || folder[0] != '/' || !strstr(folder, name))
        return an_fail(&p->outcome, ANNEAL_BACKEND, "the system made no model, or gave it no folder of its own");
    return an_ane_stage_at(p, folder);
}

static const an_ane_compiler compiler = {
    .is_compiled = is_compiled, .purge = purge, .compile = compile, .load = load_model};

static an_code load(an_ane_program *p) {
    AN_TRY(make_model(p));
    an_code code = an_ane_compile_and_load(p, &compiler);
    an_ane_unstage(p); /* now, since an equal program would be given the same folder */
    if (code != ANNEAL_OK) return code;
    an_objc_id symbols =
        p->function_count > 1 ? an_objc_of_class(o, AN_SEND(o, p->model, INNER_MODEL), AN_MSG_INPUT_SYMBOLS) : NULL;
    return an_ane_make_requests(p, AN_SEND(o, p->model, ATTRIBUTES), symbols);
}

static an_code evaluate(an_ane_program *p) {
    an_objc_id failure = NULL;
    if (AN_ASK(o, p->model, EVALUATE, AN_QOS, an_ane_no_options(), p->functions[p->running].request, &failure))
        return ANNEAL_OK;
    return an_ane_fail_with(p, ANNEAL_BACKEND, "evaluating", failure);
}

/* Releasing a model does not unload it. */
static void unload(an_ane_program *p) {
    for (int tries = 0; p->loaded && tries < 3; tries++)
        p->loaded = !AN_ASK(o, p->model, UNLOAD, AN_QOS, &(an_objc_id){NULL});
    an_ane_release_requests(p);
    (void)AN_SEND(o, p->model, RELEASE);
}

const an_ane_route an_ane_in_memory_route = {
    .letter = 'A',
    .weights = AN_MERGED_WEIGHTS,
    .uses_objc = true,
    .check = check,
    .load = load,
    .evaluate = evaluate,
    .unload = unload,
    .map = an_ane_map_surface,
    .unmap = an_ane_unmap_surface,
};
