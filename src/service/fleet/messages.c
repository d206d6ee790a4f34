#include "service/fleet/messages.h"

#include "service/fleet/shared_fields.h"
#include "service/models/generation_internal.h"

/* ---- Orders ---- */

#define F(kind, name) AN_FIELD(anneal_request, kind, name)
static const an_struct_field REQUEST[] = {
    F(FLAG, think),
    F(WHOLE, max_tokens),
    F(FLAG, ignore_eos),
    F(REAL, temperature),
    F(WHOLE, top_k),
    F(REAL, top_p),
    F(REAL, min_p),
    F(REAL, repetition_penalty),
    F(REAL, presence_penalty),
    F(REAL, frequency_penalty),
    F(WHOLE, logprobs),
    F(WHOLE, seed),
    F(WHOLE, max_reasoning_tokens),
    F(FLAG, closed_schema),
    F(FLAG, do_sample),
    {0},
};
_Static_assert(sizeof(anneal_request) == offsetof(anneal_request, cache_salt) + sizeof(char *),
               "a new field belongs in this table, or if it can be large in that of shared_fields.c");
#undef F

static const an_struct_field ORDER[] = {
    AN_FIELD(an_generation_order, TEXT, model),
    AN_LIST(an_generation_order, choices, count, REQUEST),
    AN_FIELD(an_generation_order, OPTIONAL, must_think),
    AN_FIELD(an_generation_order, WHOLE, context),
    AN_FIELD(an_generation_order, REAL, keep_s),
    AN_FIELD(an_generation_order, FLAG, streams),
    {0},
};

const an_struct_field an_generation_view_fields[] = {
    AN_FIELD(an_generation_view, TEXT, model),
    AN_FIELD(an_generation_view, WHOLE, prompt_tokens),
    AN_FIELD(an_generation_view, WHOLE, most_tokens),
    AN_FIELD(an_generation_view, REAL, load_s),
    {0},
};

void an_message_write_order(an_buffer *out, json_t *head, const an_generation_order *order) {
    size_t start = out->length;
    head = an_json_put(head, "order", an_struct_to_json(ORDER, order));
    an_packet_begin(out, an_json_put(head, "shared", an_shared_fields_describe(order->choices, order->count)));
    an_shared_fields_add(out, start, order->choices, order->count);
}

bool an_message_read_order(an_packet *packet, an_arena *arena, an_generation_order *out) {
    *out = (an_generation_order){0};
    if (!an_struct_from_json(ORDER, json_object_get(packet->head, "order"), out, arena)) return false;
    for (size_t i = 0; i < out->count; i++) out->choices[i].struct_size = sizeof(anneal_request);
    return an_shared_fields_take(packet, json_object_get(packet->head, "shared"), arena, out->choices, out->count);
}

/* ---- Models ---- */

#define F(kind, name) AN_FIELD(an_model_view, kind, name)
static const an_struct_field MODEL[] = {
    F(CHARS, name),
    F(WHOLE, source),
    F(CHARS, architecture),
    F(WHOLE, parameters),
    F(WHOLE, stored_bytes),
    F(WHOLE, modified),
    F(CHARS, digest),
    F(FLAG, is_default),
    F(WHOLE, context),
    F(FLAG, can_think),
    F(FLAG, can_call_tools),
    F(CHARS, state),
    F(CHARS, backend),
    F(WHOLE, held_bytes),
    F(WHOLE, users),
    F(REAL, expires_in),
    {0},
};
#undef F

json_t *an_message_write_model(const an_model_view *view) { return an_struct_to_json(MODEL, view); }

void an_message_append_model(const an_model_view *view, void *list) {
    json_t **array = list;
    *array = an_json_push(*array, an_message_write_model(view));
}

bool an_message_read_model(const json_t *from, an_model_view *out) {
    *out = (an_model_view){0};
    return an_struct_from_json(MODEL, from, out, NULL) && (unsigned)out->source <= AN_MODEL_IN_HUB_CACHE;
}

/* ---- Events ---- */

static const an_struct_field FALLBACK[] = {
    AN_FIELD(anneal_fallback, TEXT, from), AN_FIELD(anneal_fallback, TEXT, reason), {0}};
static const an_struct_field CALL[] = {
    AN_FIELD(anneal_tool_call, WHOLE, index),
    AN_FIELD(anneal_tool_call, OPTIONAL, name),
    AN_SIZED(anneal_tool_call, arguments, arguments_length),
    AN_FIELD(anneal_tool_call, FLAG, complete),
    {0},
};
static const an_struct_field PIECE[] = {
    AN_SIZED(anneal_piece, text, text_length),
    AN_SIZED(anneal_piece, reasoning, reasoning_length),
    AN_FIELD(anneal_piece, WHOLE, token),
    AN_LIST(anneal_piece, tool_calls, tool_call_count, CALL),
    {0},
};

/* A result is sent without its tokens and logprobs, since the pieces have those. */
#define F(kind, name) AN_FIELD(anneal_result, kind, name)
static const an_struct_field RESULT[] = {
    AN_SIZED(anneal_result, text, text_length),
    AN_SIZED(anneal_result, reasoning, reasoning_length),
    F(WHOLE, finish),
    F(TEXT, backend),
    AN_LIST(anneal_result, fallbacks, fallback_count, FALLBACK),
    F(WHOLE, prompt_tokens),
    F(WHOLE, cached_tokens),
    F(WHOLE, completion_tokens),
    F(WHOLE, drafted_tokens),
    F(WHOLE, accepted_tokens),
    F(WHOLE, seed),
    F(REAL, prefill_s),
    F(REAL, decode_s),
    F(OPTIONAL, placement),
    F(WHOLE, device_programs),
    F(WHOLE, device_calls),
    AN_LIST(anneal_result, tool_calls, tool_call_count, CALL),
    F(OPTIONAL, stop),
    F(WHOLE, reasoning_tokens),
    {0},
};
#undef F

/* A piece's logprobs follow its head, since there can be millions: each is this, and then its token's spelling. */
typedef struct {
    anneal_logprob logprob;
    uint32_t length;
} logprob_head;

/* A field that is absent reads as empty, and most of a piece's are. */
static json_t *without_empty_fields(json_t *object) {
    for (void *at = json_object_iter(object), *next; at; at = next) {
        const json_t *value = json_object_iter_value(at);
        next = json_object_iter_next(object, at);
        if (an_json_is(value, "") || (json_is_array(value) && !json_array_size(value)))
            (void)json_object_del(object, json_object_iter_key(at));
    }
    return object;
}

void an_message_write_event(an_buffer *out, const an_generation_event *e) {
    json_t *head = json_pack("{s:I}", "choice", (json_int_t)e->choice);
    if (!e->piece) {
        an_packet_begin(out, an_json_put(head, "result", an_struct_to_json(RESULT, e->result)));
        return;
    }
    an_packet_begin(out, an_json_put(head, "piece", without_empty_fields(an_struct_to_json(PIECE, e->piece))));
    for (size_t i = 0; i < e->piece->logprob_count; i++) {
        logprob_head item = {e->piece->logprobs[i], (uint32_t)e->spellings[i].length};
        an_buffer_add(out, &item, sizeof item);
        an_buffer_add(out, e->spellings[i].bytes, item.length);
    }
}

static bool take_logprob(an_packet *packet, an_arena *arena, anneal_logprob *logprob, an_spelling *spelling) {
    logprob_head item;
    if (packet->left < sizeof item) return false;
    memcpy(&item, packet->rest, sizeof item);
    if (item.length > packet->left - sizeof item) return false;
    *logprob = item.logprob;
    *spelling = (an_spelling){an_arena_copy(arena, packet->rest + sizeof item, item.length), item.length};
    packet->rest += sizeof item + item.length;
    packet->left -= sizeof item + item.length;
    return spelling->bytes != NULL;
}

static bool take_piece(an_packet *packet, an_arena *arena, an_generation_event *out) {
    anneal_piece *piece = an_arena_alloc(arena, sizeof *piece);
    anneal_logprob *logprobs = an_arena_alloc(arena, AN_MOST_LOGPROBS * sizeof *logprobs);
    an_spelling *spellings = an_arena_alloc(arena, AN_MOST_LOGPROBS * sizeof *spellings);
    if (!piece || !logprobs || !spellings) return false;
    if (!an_struct_from_json(PIECE, json_object_get(packet->head, "piece"), piece, arena)) return false;
    size_t count = 0;
    while (packet->left) {
        if (count == AN_MOST_LOGPROBS) return false;
        if (!take_logprob(packet, arena, &logprobs[count], &spellings[count])) return false;
        count++;
    }
    piece->logprobs = count ? logprobs : NULL;
    piece->logprob_count = count;
    out->piece = piece;
    out->spellings = spellings;
    return true;
}

bool an_message_read_event(an_packet *packet, an_arena *brief, an_arena *lasting, an_generation_event *out) {
    *out = (an_generation_event){.choice = (size_t)an_packet_number(packet, "choice")};
    if (json_object_get(packet->head, "piece")) return take_piece(packet, brief, out);
    const json_t *fields = json_object_get(packet->head, "result");
    anneal_result *result = fields ? an_arena_alloc(lasting, sizeof *result) : NULL;
    out->result = result;
    return result && an_struct_from_json(RESULT, fields, result, lasting) &&
           (unsigned)result->finish <= ANNEAL_FINISH_TOOL_CALLS;
}
