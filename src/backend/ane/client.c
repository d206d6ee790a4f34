/* client.c: route B, _ANEClient, which route A wraps. Here the folder is ours. */
#include "backend/ane/requests.h"
#include "backend/ane/staging.h"

static const an_objc *const o = &an_apple;

static an_code check(an_buffer *notes, an_error *error) {
    AN_TRY(an_objc_open(&an_apple, error));
    AN_TRY(an_objc_check(&an_apple, AN_REQUESTS, notes, error));
    return an_objc_check(&an_apple, AN_CLIENT, notes, error);
}

static an_objc_id string(const char *text) { return AN_SEND(o, NULL, STRING, text); }
static bool is_compiled(const an_ane_program *p) { return AN_ASK(o, p->client, CLIENT_IS_COMPILED, p->model); }
static void purge(const an_ane_program *p) { (void)AN_SEND(o, p->client, CLIENT_PURGE, p->model); }

static bool compile(const an_ane_program *p, an_objc_id *failure) {
    an_objc_id keys[] = {string("kANEFModelType"), string("kANEFNetPlistFilenameKey")};
    an_objc_id values[] = {string("kANEFModelMIL"), string("model.mil")};
    an_objc_id options = an_objc_dictionary(o, keys, values, 2);
    return options && AN_ASK(o, p->client, CLIENT_COMPILE, p->model, options, AN_QOS, failure);
}

static bool load_model(const an_ane_program *p, an_objc_id *failure) {
    return AN_ASK(o, p->client, CLIENT_LOAD, p->model, an_ane_no_options(), AN_QOS, failure);
}

static const an_ane_compiler compiler = {
    .is_compiled = is_compiled, .purge = purge, .compile = compile, .load = load_model};

static an_code load(an_ane_program *p) {
    AN_TRY(an_ane_stage_at(p, NULL));
    an_objc_id path = string(p->folder), key = string(p->fingerprint.text);
    an_objc_id url = path ? AN_SEND(o, NULL, URL, path, AN_WORD(true)) : NULL;
    p->client = AN_SEND(o, AN_SEND(o, NULL, CONNECTION), RETAIN);
    p->model = url && key ? AN_SEND(o, AN_SEND(o, NULL, MODEL_AT, url, key), RETAIN) : NULL;
    if (!p->client || !p->model)
        return an_fail(&p->outcome, ANNEAL_BACKEND, "the system gave no connection or no model");
    AN_TRY(an_ane_compile_and_load(p, &compiler));
    return an_ane_make_requests(p, AN_SEND(o, p->model, MODEL_ATTRIBUTES), p->model);
}

static an_code evaluate(an_ane_program *p) {
    an_objc_id failure = NULL;
    if (AN_ASK(o, p->client, CLIENT_EVALUATE, p->model, an_ane_no_options(), p->functions[p->running].request, AN_QOS,
               &failure))
        return ANNEAL_OK;
    return an_ane_fail_with(p, ANNEAL_BACKEND, "evaluating", failure);
}

static void unload(an_ane_program *p) {
    for (int tries = 0; p->loaded && tries < 3; tries++)
        p->loaded = !AN_ASK(o, p->client, CLIENT_UNLOAD, p->model, an_ane_no_options(), AN_QOS, &(an_objc_id){NULL});
    an_ane_release_requests(p);
    (void)AN_SEND(o, p->model, RELEASE);
    (void)AN_SEND(o, p->client, RELEASE);
}

const an_ane_route an_ane_client_route = {
    .letter = 'B',
    .weights = "weights.bin",
    .uses_objc = true,
    .check = check,
    .load = load,
    .evaluate = evaluate,
    .unload = unload,
    .map = an_ane_map_surface,
    .unmap = an_ane_unmap_surface,
};
