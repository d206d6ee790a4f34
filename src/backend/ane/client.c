/* client.c: route B, _ANEClient, which route A wraps. Here the folder is ours. */
#include "backend/ane/requests.h"

static const an_objc *const o = &an_apple;

static an_code check(an_buffer *notes, an_error *error) {
    AN_TRY(an_objc_open(&an_apple, error));
    AN_TRY(an_objc_check(&an_apple, AN_REQUESTS, notes, error));
    return an_objc_check(&an_apple, AN_CLIENT, notes, error);
}

static an_id string(const char *text) { return AN_SEND(o, NULL, STRING, text); }
static bool is_compiled(const an_ane_program *p) { return AN_ASK(o, p->client, CLIENT_IS_COMPILED, p->model); }
static void purge(const an_ane_program *p) { (void)AN_SEND(o, p->client, CLIENT_PURGE, p->model); }

static bool compile(const an_ane_program *p, an_id *failure) {
    an_id keys[] = {string("kANEFModelType"), string("kANEFNetPlistFilenameKey")},
          values[] = {string("kANEFModelMIL"), string("model.mil")};
    an_id options = an_dictionary(o, keys, values, 2);
    return options && AN_ASK(o, p->client, CLIENT_COMPILE, p->model, options, AN_QOS, failure);
}

static bool load_model(const an_ane_program *p, an_id *failure) {
    return AN_ASK(o, p->client, CLIENT_LOAD, p->model, an_no_options(), AN_QOS, failure);
}

static an_code load(an_ane_program *p) {
    AN_TRY(an_stage_at(p, NULL));
    an_id path = string(p->folder), key = string(an_fingerprint_of(p).text),
          url = path ? AN_SEND(o, NULL, URL, path, AN_WORD(true)) : NULL;
    p->client = AN_SEND(o, AN_SEND(o, NULL, CONNECTION), RETAIN);
    p->model = url && key ? AN_SEND(o, AN_SEND(o, NULL, MODEL_AT, url, key), RETAIN) : NULL;
    if (!p->client || !p->model)
        return an_fail(&p->outcome, ANNEAL_BACKEND, "the system gave no connection or no model");
    AN_TRY(an_compile_and_load(p, &(an_compiler){is_compiled, purge, compile, load_model}));
    return an_make_requests(p, AN_SEND(o, p->model, MODEL_ATTRIBUTES), p->model);
}

static an_code evaluate(an_ane_program *p) {
    an_id failure = NULL;
    if (AN_ASK(o, p->client, CLIENT_EVALUATE, p->model, an_no_options(), p->functions[p->running].request, AN_QOS,
               &failure))
        return ANNEAL_OK;
    return an_apple_failure(p, ANNEAL_BACKEND, "evaluating", failure);
}

static void unload(an_ane_program *p) {
    for (int tries = 0; p->loaded && tries < 3; tries++)
        p->loaded = !AN_ASK(o, p->client, CLIENT_UNLOAD, p->model, an_no_options(), AN_QOS, &(an_id){NULL});
    an_release_requests(p);
    (void)AN_SEND(o, p->model, RELEASE);
    (void)AN_SEND(o, p->client, RELEASE);
}

const an_route an_client_route = {'B', "weights.bin", check, load, evaluate, unload, an_map_surface};
