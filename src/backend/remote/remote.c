/* remote.c: a runnable is one connection, on which the worker holds one program. A state is the number of a kernel
 * there. After a lost connection the next call connects and compiles again; a state that was lost is an error until it
 * is reset. */
#include "backend/remote/remote.h"

#include <stdio.h>
#include <stdlib.h>

#include "backend/remote/handshake.h"
#include "backend/remote/link.h"
#include "base/assert.h"
#include "base/watch.h"

static const double USUAL_TIMEOUT_S = 120, GREETING_S = 5, FAREWELL_S = 1;

struct an_runnable {
    char name[128], backend[64], note[1024];
    an_link_address address;
    an_link link;
    an_buffer program, reply;
    bool *is_state; /* for each input */
    an_type *outputs;
    size_t input_count, output_count;
    bool stateful;
    json_int_t connections, states;
};

struct an_state {
    json_int_t number, connection;
};

static const char *read_name(const char *name, an_link_address *address) {
    const char *rest = an_is_remote(name) ? an_link_read_address(name + strlen("remote:"), address) : NULL;
    return rest && (!*rest || (*rest == '/' && rest[1] && !an_is_remote(rest + 1))) ? rest + (*rest == '/') : NULL;
}

bool an_is_worker_among(const char *name, const char *list) {
    an_link_address wanted, listed;
    if (!read_name(name, &wanted)) return false;
    for (const char *at = list; at && *(at += strspn(at, ", ")); at += strcspn(at, ", "))
        if (an_is_remote(at) && an_link_read_address(at + strlen("remote:"), &listed) &&
            memcmp(&wanted, &listed, sizeof listed) == 0)
            return true;
    return false;
}

/* ---- Calls ---- */

static double timeout_s(void) {
    const char *chosen = getenv("ANNEAL_REMOTE_TIMEOUT_MS");
    long milliseconds = chosen ? strtol(chosen, NULL, 10) : 0;
    return milliseconds > 0 ? (double)milliseconds / 1000 : USUAL_TIMEOUT_S;
}

/* Passes over the signs of life, and turns the worker's refusal into a failure. Release the head either way. */
static an_code hear(an_runnable *r, an_packet *out, an_error *error) {
    an_code code;
    while ((code = an_link_receive(&r->link, &r->reply, out, error)) == ANNEAL_OK &&
           json_object_get(out->head, "working"))
        json_decref(out->head);
    const char *refusal = an_packet_text(out, "message");
    json_int_t theirs = an_packet_number(out, "code");
    if (!refusal) return code;
    return an_fail(error, theirs > ANNEAL_OK && theirs <= ANNEAL_BACKEND ? (an_code)theirs : ANNEAL_BACKEND, "%s",
                   refusal);
}

/* A failure of the link itself becomes `lost`. */
static an_code blame(const an_runnable *r, an_code code, an_code lost, an_error *error) {
    if (code == ANNEAL_OK || code == ANNEAL_CANCELLED) return code;
    if (r->link.socket < 0 && code != ANNEAL_NO_MEMORY) code = lost;
    an_error_prefix(error, "%s", r->name);
    if (error) error->code = code;
    return code;
}

static an_code compile_there(an_runnable *r, an_error *error) {
    an_packet reply = {0};
    an_code code = an_link_send(&r->link, &r->program, error);
    if (code == ANNEAL_OK) code = hear(r, &reply, error);
    const char *backend = an_packet_text(&reply, "backend"), *note = an_packet_text(&reply, "note");
    if (code == ANNEAL_OK && (!backend || (r->backend[0] && strcmp(backend, r->backend) != 0)))
        code = an_fail(error, ANNEAL_BACKEND, "the worker no longer runs the program on %s", r->backend);
    if (code == ANNEAL_OK && !r->connections++) {
        (void)snprintf(r->backend, sizeof r->backend, "%s", backend);
        (void)snprintf(r->note, sizeof r->note, "%s", note ? note : "");
    }
    json_decref(reply.head);
    return code;
}

static an_code connect_again(an_runnable *r, an_error *error) {
    an_link_close(&r->link);
    r->link.timeout_s = fmin(GREETING_S, timeout_s());
    r->link.longest = AN_LONGEST_GREETING;
    an_code code = an_link_connect(&r->link, &r->address, error);
    if (code == ANNEAL_OK && (code = an_handshake_as_client(&r->link, an_handshake_secret(), error)) != ANNEAL_OK)
        an_link_close(&r->link);
    r->link.timeout_s = timeout_s();
    r->link.longest = AN_LONGEST_FRAME;
    if (code == ANNEAL_OK) code = compile_there(r, error);
    code = blame(r, code, ANNEAL_UNAVAILABLE, error);
    if (code != ANNEAL_OK) an_link_close(&r->link);
    return code;
}

/* ---- Evaluating ---- */

static an_code send_inputs(an_runnable *r, const an_evaluation *e, json_int_t state, an_error *error) {
    json_t *tensors = json_array();
    for (size_t i = 0; i < r->input_count; i++)
        if (!r->is_state[i]) tensors = an_json_push(tensors, an_packet_tensor(NULL, &e->inputs[i].type));
    an_buffer packet = {0};
    an_packet_begin(&packet, json_pack("{s:s, s:I, s:s*, s:o}", "op", "evaluate", "state", state, "traceparent",
                                       e->traceparent, "tensors", tensors));
    for (size_t i = 0; i < r->input_count; i++)
        if (!r->is_state[i]) an_buffer_add(&packet, e->inputs[i].data, an_type_bytes(&e->inputs[i].type));
    an_code code = an_link_send(&r->link, &packet, error);
    an_buffer_free(&packet);
    return code;
}

static an_code take_outputs(const an_runnable *r, an_packet *reply, const an_evaluation *e, an_error *error) {
    const json_t *tensors = json_object_get(reply->head, "tensors");
    bool fine = json_array_size(tensors) == r->output_count;
    for (size_t i = 0; fine && i < r->output_count; i++)
        fine = an_packet_take(reply, json_array_get(tensors, i), &e->outputs[i], NULL) == ANNEAL_OK &&
               an_type_compatible(&e->outputs[i].type, &r->outputs[i]);
    return fine ? ANNEAL_OK : an_fail(error, ANNEAL_BACKEND, "the worker's outputs are not those of the program");
}

/* The worker answers every evaluation once, so the link stays in step if that answer comes soon. */
static void withdraw(an_runnable *r, bool answered) {
    r->link.interrupted = NULL;
    r->link.timeout_s = FAREWELL_S;
    an_packet late = {0};
    if (r->link.socket >= 0 && an_link_say(&r->link, json_pack("{s:s}", "op", "cancel"), NULL) == ANNEAL_OK &&
        !answered)
        (void)hear(r, &late, NULL);
    json_decref(late.head);
    r->link.timeout_s = timeout_s();
}

/* A worker changes a state only when it is told that the outputs have been taken. */
static an_code exchange(an_runnable *r, const an_evaluation *e, json_int_t state, an_error *error) {
    an_packet reply = {0};
    an_code code = send_inputs(r, e, state, error);
    if (code == ANNEAL_OK) code = hear(r, &reply, error);
    bool answered = reply.head != NULL;
    if (code == ANNEAL_OK) code = take_outputs(r, &reply, e, error);
    json_decref(reply.head);
    code = blame(r, code, ANNEAL_BACKEND, error);
    if (code == ANNEAL_OK && e->deliver) code = e->deliver(e->user, error);
    if (code != ANNEAL_OK || (r->stateful && !e->state)) withdraw(r, answered);
    /* If this is lost, so is the state, and the next call says so. */
    if (code == ANNEAL_OK && r->stateful && e->state)
        (void)an_link_say(&r->link, json_pack("{s:s}", "op", "commit"), NULL);
    return code;
}

static void free_state(an_runnable *r, an_state *state) {
    if (r->link.socket >= 0 && state->connection == r->connections)
        (void)an_link_say(&r->link, json_pack("{s:s, s:I}", "op", "free", "state", state->number), NULL);
    free(state);
}

static an_code evaluate(an_runnable *r, const an_evaluation *e, an_error *error) {
    an_state *state = e->state ? *e->state : NULL;
    bool is_lost = an_link_has_news(&r->link); /* a worker says nothing unasked */
    if (state && (is_lost || state->connection != r->connections))
        return an_fail(error, ANNEAL_BACKEND, "%s: the state was lost with the connection; reset it to go on", r->name);
    r->link.interrupted = e->interrupted;
    r->link.user = e->user;
    an_code code = is_lost ? connect_again(r, error) : ANNEAL_OK;
    bool is_new = code == ANNEAL_OK && r->stateful && e->state && !state;
    if (is_new && !(state = malloc(sizeof *state))) code = an_no_memory(error);
    if (is_new && state) *state = (an_state){++r->states, r->connections};
    if (code == ANNEAL_OK) code = exchange(r, e, state ? state->number : 0, error);
    r->link.interrupted = NULL;
    if (is_new && code == ANNEAL_OK) *e->state = state;
    if (is_new && code != ANNEAL_OK && state) free_state(r, state);
    return code;
}

/* ---- The table ---- */

static void destroy(an_runnable *r) {
    if (!r) return;
    an_link_close(&r->link);
    an_buffer_free(&r->program);
    an_buffer_free(&r->reply);
    free(r->is_state);
    free(r->outputs);
    free(r);
}

static an_code note_ports(an_runnable *r, const an_func *func, an_error *error) {
    if (!r->is_state || !r->outputs) return an_no_memory(error);
    for (size_t i = 0; i < func->input_count; i++) {
        r->is_state[i] = func->inputs[i]->type.state;
        if (r->is_state[i]) r->stateful = true;
    }
    for (size_t i = 0; i < func->output_count; i++) r->outputs[i] = func->outputs[i]->type;
    return ANNEAL_OK;
}

static an_code compile(const an_func *func, const an_runnable_options *options, an_runnable **out, an_error *error) {
    *out = NULL;
    an_runnable *r = malloc(sizeof *r);
    if (!r) return an_no_memory(error);
    *r = (an_runnable){.link.socket = -1,
                       .is_state = calloc(func->input_count + 1, sizeof(bool)),
                       .outputs = calloc(func->output_count + 1, sizeof(an_type)),
                       .input_count = func->input_count,
                       .output_count = func->output_count};
    (void)snprintf(r->name, sizeof r->name, "%s", options->name);
    const char *backend = read_name(options->name, &r->address);
    an_code code = note_ports(r, func, error);
    if (code == ANNEAL_OK)
        code = an_packet_of_function(func,
                                     json_pack("{s:s, s:s*, s:b}", "op", "compile", "backend",
                                               backend && *backend ? backend : NULL, "verbatim", options->verbatim),
                                     &r->program, error);
    r->link.interrupted = an_watch_poll_callback;
    r->link.user = options->watch;
    if (code == ANNEAL_OK) code = connect_again(r, error);
    r->link.interrupted = NULL;
    if (code == ANNEAL_OK)
        *out = r;
    else
        destroy(r);
    return code;
}

static an_runnable_info describe(const an_runnable *r) {
    return (an_runnable_info){
        .kernels = r->backend, .bytes = r->program.capacity + r->reply.capacity, .note = r->note[0] ? r->note : NULL};
}

static void trim(an_runnable *r) { an_buffer_free(&r->reply); }

static bool takes_no_model(const an_op *op, an_op_use use, an_error *why_not) {
    (void)op;
    AN_ASSERT(use == AN_IN_STEP);
    an_error_set(why_not, ANNEAL_UNSUPPORTED, "it runs MIL programs; a language model is shared with anneal serve");
    return false;
}

an_code an_remote_find(const char *name, const an_backend **out, an_error *error) {
    static const an_backend backend = {
        .name = "remote",
        .device = "remote",
        .forwards = true,
        .supports = takes_no_model,
        .compile_program = compile,
        .evaluate = evaluate,
        .free_state = free_state,
        .trim = trim,
        .describe_program = describe,
        .destroy_program = destroy,
    };
    *out = read_name(name, &(an_link_address){0}) ? &backend : NULL;
    return *out ? ANNEAL_OK
                : an_fail(error, ANNEAL_INVALID,
                          "\"%s\" is not of the form remote:HOST:PORT or remote:HOST:PORT/BACKEND", name);
}
