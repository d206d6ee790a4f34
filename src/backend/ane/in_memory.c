/* in_memory.c: route A, _ANEInMemoryModel. It is never sent setModelURL:, which fails on macOS 27. */
#include "backend/ane/requests.h"
#include "mil/blobs.h"

static const an_objc *const o = &an_apple;

static an_code check(an_buffer *notes, an_error *error) {
    AN_TRY(an_objc_open(&an_apple, error));
    AN_TRY(an_objc_check(&an_apple, AN_REQUESTS, notes, error));
    return an_objc_check(&an_apple, AN_IN_MEMORY, notes, error);
}

static bool is_compiled(const an_ane_program *p) { return AN_ASK(o, p->model, IS_COMPILED); }
static void purge(const an_ane_program *p) { (void)AN_SEND(o, p->model, PURGE); }
static bool compile(const an_ane_program *p, an_id *failure) {
    return AN_ASK(o, p->model, COMPILE, AN_QOS, an_no_options(), failure);
}
static bool load_model(const an_ane_program *p, an_id *failure) {
    return AN_ASK(o, p->model, LOAD, AN_QOS, an_no_options(), failure);
}

/* The compiler reads the staged file. "data" only feeds the identifier, so a fingerprint saves two copies. */
static an_id list_weights(const an_ane_program *p) {
    if (!p->weights.length) return an_no_options();
    an_fingerprint print = an_fingerprint_of(p);
    an_id keys[] = {AN_SEND(o, NULL, STRING, "offset"), AN_SEND(o, NULL, STRING, "data")};
    an_id values[] = {AN_SEND(o, NULL, NUMBER, AN_WORD(0)),
                      AN_SEND(o, NULL, DATA, print.text, AN_WORD(strlen(print.text)))};
    return an_dictionary(o, (an_id[]){AN_SEND(o, NULL, STRING, AN_MODEL_PATH AN_MERGED_WEIGHTS)},
                         (an_id[]){an_dictionary(o, keys, values, 2)}, 1);
}

static an_code make_model(an_ane_program *p) {
    an_id text = AN_SEND(o, NULL, DATA, p->text.data, AN_WORD(p->text.length)), weights = list_weights(p);
    an_id descriptor = text && weights ? AN_SEND(o, NULL, DESCRIPTOR, text, weights, NULL) : NULL;
    p->model = descriptor ? AN_SEND(o, AN_SEND(o, NULL, IN_MEMORY_MODEL, descriptor), RETAIN) : NULL;
    const char *name = an_text_of(o, AN_SEND(o, p->model, IDENTIFIER)),
               *folder = an_text_of(o, AN_SEND(o, p->model, LOCAL_PATH));
    if (!name || !folder || !*name || folder[0] != '/' || !strstr(folder, name))
        return an_fail(&p->outcome, ANNEAL_BACKEND, "the system made no model, or gave it no folder of its own");
    return an_stage_at(p, folder);
}

static an_code load(an_ane_program *p) {
    AN_TRY(make_model(p));
    an_code code = an_compile_and_load(p, &(an_compiler){is_compiled, purge, compile, load_model});
    an_unstage(p); /* now, since an equal program would be given the same folder */
    if (code != ANNEAL_OK) return code;
    an_id symbols =
        p->function_count > 1 ? an_of_class(o, AN_SEND(o, p->model, INNER_MODEL), AN_MSG_INPUT_SYMBOLS) : NULL;
    return an_make_requests(p, AN_SEND(o, p->model, ATTRIBUTES), symbols);
}

static an_code evaluate(an_ane_program *p) {
    an_id failure = NULL;
    if (AN_ASK(o, p->model, EVALUATE, AN_QOS, an_no_options(), p->functions[p->running].request, &failure))
        return ANNEAL_OK;
    return an_apple_failure(p, ANNEAL_BACKEND, "evaluating", failure);
}

/* Releasing a model does not unload it. */
static void unload(an_ane_program *p) {
    for (int tries = 0; p->loaded && tries < 3; tries++)
        p->loaded = !AN_ASK(o, p->model, UNLOAD, AN_QOS, &(an_id){NULL});
    an_release_requests(p);
    (void)AN_SEND(o, p->model, RELEASE);
}

const an_route an_in_memory_route = {'A', AN_MERGED_WEIGHTS, check, load, evaluate, unload, an_map_surface};
