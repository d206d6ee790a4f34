/* relay.c: a reply that a worker makes. Each of its messages has "events", and the first has the "view". */
#include <stdlib.h>

#include "service/fleet/front.h"
#include "service/fleet/messages.h"

struct an_relay {
    an_fleet_job job;
    size_t next, choices, open; /* the next event of the message; the choices, and those that have not ended */
    an_arena brief, lasting;
};

an_code an_relay_start(an_call *call, const an_order *order, an_generation_view *view, an_relay **out) {
    an_relay *r = *out = malloc(sizeof *r);
    if (!r) return an_no_memory(AN_ERROR(call));
    *r = (an_relay){.job.call = call, .choices = order->count, .open = order->count};
    AN_TRY(an_start_chat_job(&r->job, "generate", order, order->count));
    AN_TRY(an_job_next(&r->job));
    return an_read_struct(an_generation_view_fields, json_object_get(r->job.message.head, "view"), view, &r->lasting)
               ? ANNEAL_OK
               : an_no_memory(AN_ERROR(call));
}

an_code an_relay_next(an_relay *r, an_event *out) {
    an_call *call = r->job.call;
    *out = (an_event){0};
    an_arena_free(&r->brief);
    if (!r->open) return ANNEAL_OK;
    const json_t *event;
    while (!(event = json_array_get(json_object_get(r->job.message.head, "events"), r->next++)) && !r->job.ended) {
        AN_TRY(an_job_next(&r->job));
        r->next = 0;
    }
    if (!event || !an_read_event(event, &r->brief, &r->lasting, out) || out->choice >= r->choices)
        return an_refuse(call, AN_DEVICE_FAILED, "the worker's reply cannot be read");
    r->open -= out->result != NULL;
    return ANNEAL_OK;
}

void an_relay_free(an_relay *r) {
    if (!r) return;
    an_job_end(&r->job);
    an_arena_free(&r->brief), an_arena_free(&r->lasting);
    free(r);
}

an_code an_fleet_count_tokens(an_call *call, const an_order *order, size_t *out) {
    an_fleet_job job = {.call = call};
    an_code code = an_start_chat_job(&job, "count", order, 1);
    if (code == ANNEAL_OK) code = an_job_next(&job);
    *out = (size_t)an_packet_number(&job.message, "tokens");
    an_job_end(&job);
    return code;
}
