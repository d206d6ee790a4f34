/* session.c: a connection holds one program, and a lease of it for each of the client's states. */
#include "service/worker/session.h"

#include <poll.h>

#include "backend/remote/handshake.h"
#include "base/clock.h"
#include "service/core/random_name.h"
#include "service/core/service_internal.h"
#include "service/programs/evaluate.h"
#include "service/programs/lease.h"
#include "service/programs/lease_internal.h"
#include "service/programs/marshal.h"
#include "service/service.h"

static const double GREETING_S = 5, PATIENCE_S = 30, BEAT_S = 0.25;

typedef struct {
    an_service *service;
    an_link *link;
    an_buffer program; /* the packet that `source` points into; kept only if there may be more states */
    json_t *head;
    an_program_source source;
    an_lease *lease;
    an_table states;
    double next_beat;
    bool answered;
} session;

static bool is_stopping(void *service) { return atomic_load(&((an_service *)service)->stopping); }

/* A client that is waiting sends nothing but a cancel, so any news means that it has gone. This also sends it the signs
 * of life. */
static bool has_left(void *client) {
    session *s = client;
    if (an_now() >= s->next_beat && !s->answered) {
        s->next_beat = an_now() + BEAT_S;
        (void)an_link_say(s->link, json_pack("{s:b}", "working", true), NULL);
    }
    return an_link_has_news(s->link);
}

/* ---- Compiling ---- */

static void forget_source(session *s) {
    an_items_free(&s->source.weights);
    an_buffer_free(&s->program);
    json_decref(s->head);
    s->head = NULL;
}

static json_t *compiled_json(const anneal_program_info *info) {
    an_error note = {0};
    for (size_t i = 0; i < info->fallback_count; i++)
        an_error_set(&note, ANNEAL_OK, "%s%sthe worker runs it on %s, not %s: %s", note.message, i ? "; " : "",
                     info->backend, info->fallbacks[i].from, info->fallbacks[i].reason);
    return json_pack("{s:s, s:s*}", "backend", info->backend, "note", info->fallback_count ? note.message : NULL);
}

static an_code compile(session *s, an_call *call, an_buffer *bytes, an_packet *packet) {
    if (s->lease) return an_refuse(call, AN_MALFORMED, "a connection holds one program");
    s->program = *bytes;
    *bytes = (an_buffer){0};
    s->head = json_incref(packet->head);
    an_code code = an_unmarshal_source(call, packet, &s->source);
    s->source.verbatim = json_is_true(json_object_get(packet->head, "verbatim"));
    if (code == ANNEAL_OK) code = an_lease_new(call, &s->source, NULL, &s->lease);
    if (code != ANNEAL_OK || !s->lease->state_bytes) forget_source(s);
    AN_TRY(code);
    s->answered = true;
    return an_link_say(s->link, compiled_json(an_lease_info(s->lease)), AN_ERROR(call));
}

/* ---- Evaluating ---- */

static an_code send_outputs(an_call *call, const an_items *outputs) {
    session *s = call->client;
    an_buffer packet = {0};
    s->answered = true;
    an_marshal_items(&packet, json_object(), outputs->at, outputs->count);
    an_code code = an_link_send(s->link, &packet, AN_ERROR(call));
    an_buffer_free(&packet);
    return code;
}

static an_code await_commit(an_call *call, const an_items *outputs) {
    session *s = call->client;
    AN_TRY(send_outputs(call, outputs));
    an_buffer bytes = {0};
    an_packet packet;
    an_code code = an_link_receive(s->link, &bytes, &packet, AN_ERROR(call));
    if (code == ANNEAL_OK && !an_json_is(json_object_get(packet.head, "op"), "commit"))
        code = an_refuse(call, AN_ABANDONED, "the client did not take the outputs");
    json_decref(packet.head);
    an_buffer_free(&bytes);
    return code;
}

static an_random_name state_name(const an_packet *packet) {
    an_random_name name;
    (void)snprintf(name.text, sizeof name.text, "%lld", (long long)an_packet_number(packet, "state"));
    return name;
}

static an_code lease_for(session *s, an_call *call, const an_packet *packet, an_lease **out) {
    *out = s->lease;
    if (!s->lease) return an_refuse(call, AN_MALFORMED, "there is no program to evaluate");
    if (!s->lease->state_bytes || !an_packet_number(packet, "state")) return ANNEAL_OK;
    *out = an_table_get(&s->states, state_name(packet).text);
    if (*out) return ANNEAL_OK;
    AN_TRY(an_lease_new(call, &s->source, NULL, out));
    if (an_table_put(&s->states, state_name(packet).text, *out)) return ANNEAL_OK;
    an_lease_release(*out);
    return an_no_memory(AN_ERROR(call));
}

static an_code evaluate(session *s, an_call *call, an_packet *packet) {
    an_lease *lease;
    AN_TRY(lease_for(s, call, packet, &lease));
    an_items inputs = {0}, outputs = {0};
    if (lease->state_bytes) call->confirm = await_commit;
    an_code code = an_unmarshal_items(call, packet, &inputs);
    if (code == ANNEAL_OK) code = an_evaluate(call, lease, inputs.at, inputs.count, &outputs);
    if (code == ANNEAL_OK && !s->answered) code = send_outputs(call, &outputs);
    an_items_free(&inputs);
    an_items_free(&outputs);
    return code;
}

/* ---- The conversation ---- */

/* The call's failure, under the code that the library would give for it. */
static json_t *refusal_json(const an_call *call) {
    an_reason reason = an_reason_of(&call->failure);
    an_code code = call->failure.error.code;
    if (reason == AN_BUSY || reason == AN_ABSENT) code = ANNEAL_UNAVAILABLE;
    if (reason == AN_TOO_LARGE) code = ANNEAL_LIMIT;
    return json_pack("{s:i, s:s}", "code", (int)code, "message", call->failure.error.message);
}

static void answer(session *s, an_buffer *bytes, an_packet *packet) {
    const json_t *op = json_object_get(packet->head, "op");
    if (an_json_is(op, "cancel")) return; /* the answer had been sent before it came */
    if (an_json_is(op, "free")) {
        an_lease_release(an_table_take(&s->states, state_name(packet).text));
        return;
    }
    bool compiles = an_json_is(op, "compile"), evaluates = an_json_is(op, "evaluate");
    an_call call = {.service = s->service, .deadline = INFINITY, .has_left = has_left, .client = s};
    s->answered = false;
    s->next_beat = an_now() + BEAT_S;
    const char *route = "unknown";
    if (compiles) route = "compile";
    if (evaluates) route = "evaluate";
    an_call_begin_span(&call, an_packet_text(packet, "traceparent"), "link", route);
    an_code code = compiles || evaluates
                       ? an_call_begin(&call, true)
                       : an_refuse(&call, AN_MALFORMED, "the worker does not know this kind of message");
    if (code == ANNEAL_OK) code = compiles ? compile(s, &call, bytes, packet) : evaluate(s, &call, packet);
    if (code != ANNEAL_OK && !s->answered) (void)an_link_say(s->link, refusal_json(&call), NULL);
    an_call_end_span(&call, 0);
    an_call_end(&call);
}

/* A client may be silent for as long as it likes between two messages. */
static bool await_message(const session *s) {
    while (s->link->socket >= 0 && !is_stopping(s->service))
        if (poll(&(struct pollfd){s->link->socket, POLLIN, 0}, 1, 100) > 0) return true;
    return false;
}

void an_session_serve(an_service *service, an_link *link, size_t longest_frame) {
    session s = {service, .link = link};
    an_error error;
    *link = (an_link){link->socket, GREETING_S, AN_LONGEST_GREETING, is_stopping, service};
    an_code code = an_handshake_as_worker(link, an_handshake_secret(), &error);
    link->timeout_s = PATIENCE_S;
    link->longest = an_min(longest_frame, AN_LONGEST_FRAME);
    while (code == ANNEAL_OK && await_message(&s)) {
        an_buffer bytes = {0};
        an_packet packet;
        code = an_link_receive(link, &bytes, &packet, &error);
        if (code == ANNEAL_OK) answer(&s, &bytes, &packet);
        json_decref(packet.head);
        an_buffer_free(&bytes);
    }
    for (void *at = an_table_first(&s.states); at; at = an_table_next(&s.states, at))
        an_lease_release(an_table_value(at));
    an_table_free(&s.states);
    an_lease_release(s.lease);
    forget_source(&s);
    an_telemetry_record_event(service->settings.telemetry, "link_closed",
                              json_pack("{s:s*, s:I}", "reason", code != ANNEAL_OK ? error.message : NULL,
                                        "kernels_left", (json_int_t)an_service_usage(service).leases));
}
