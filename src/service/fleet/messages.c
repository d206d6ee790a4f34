#include "service/fleet/messages.h"

#include <inttypes.h>

/* ---- Orders ---- */

static const an_field WHOLES[] = {AN_BARE(int32_t, WHOLE), {0}}, TEXTS[] = {AN_BARE(char *, TEXT), {0}},
                      BYTES[] = {AN_BARE(char, WHOLE), {0}};
static const an_field BIAS[] = {AN_FIELD(anneal_logit_bias, WHOLE, id), AN_FIELD(anneal_logit_bias, REAL, bias), {0}};

#define F(kind, name) AN_FIELD(anneal_request, kind, name)
static const an_field REQUEST[] = {
    F(OPTIONAL, chat_json),
    F(OPTIONAL, prompt),
    AN_LIST(anneal_request, tokens, token_count, WHOLES),
    F(FLAG, think),
    F(WHOLE, max_tokens),
    F(FLAG, ignore_eos),
    AN_LIST(anneal_request, stop, stop_count, TEXTS),
    F(REAL, temperature),
    F(WHOLE, top_k),
    F(REAL, top_p),
    F(REAL, min_p),
    F(REAL, repetition_penalty),
    F(REAL, presence_penalty),
    F(REAL, frequency_penalty),
    AN_LIST(anneal_request, logit_bias, logit_bias_count, BIAS),
    F(WHOLE, logprobs),
    F(WHOLE, seed),
    F(WHOLE, max_reasoning_tokens),
    F(FLAG, closed_schema),
    F(OPTIONAL, json_schema),
    F(OPTIONAL, cache_salt),
    {0},
};
_Static_assert(sizeof(anneal_request) == offsetof(anneal_request, cache_salt) + sizeof(char *),
               "a new field belongs in the table");
#undef F

const an_field an_order_fields[] = {
    AN_FIELD(an_order, TEXT, model),
    AN_LIST(an_order, choices, count, REQUEST),
    AN_FIELD(an_order, OPTIONAL, must_think),
    AN_FIELD(an_order, WHOLE, context),
    AN_FIELD(an_order, REAL, keep_s),
    AN_FIELD(an_order, FLAG, streams),
    {0},
};

const an_field an_generation_view_fields[] = {
    AN_FIELD(an_generation_view, TEXT, model),
    AN_FIELD(an_generation_view, WHOLE, prompt_tokens),
    AN_FIELD(an_generation_view, WHOLE, most_tokens),
    AN_FIELD(an_generation_view, REAL, load_s),
    {0},
};

/* ---- Models ---- */

#define F(kind, name) AN_FIELD(an_model_view, kind, name)
static const an_field MODEL[] = {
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

json_t *an_model_view_json(const an_model_view *view) { return an_struct_json(MODEL, view); }

bool an_read_model_view(const json_t *from, an_model_view *out) {
    *out = (an_model_view){0};
    return an_read_struct(MODEL, from, out, NULL) && (unsigned)out->source <= AN_IN_CACHE;
}

/* ---- Events ---- */

static const an_field LOGPROB[] = {AN_FIELD(anneal_logprob, WHOLE, id), AN_FIELD(anneal_logprob, REAL, logprob), {0}};
static const an_field SPELLING[] = {AN_LIST(an_spelling, bytes, length, BYTES), {0}};
static const an_field FALLBACK[] = {
    AN_FIELD(anneal_fallback, TEXT, from), AN_FIELD(anneal_fallback, TEXT, reason), {0}};
static const an_field CALL[] = {
    AN_FIELD(anneal_tool_call, WHOLE, index),
    AN_FIELD(anneal_tool_call, OPTIONAL, name),
    AN_SIZED(anneal_tool_call, arguments, arguments_length),
    AN_FIELD(anneal_tool_call, FLAG, complete),
    {0},
};
static const an_field PIECE[] = {
    AN_SIZED(anneal_piece, text, text_length),
    AN_SIZED(anneal_piece, reasoning, reasoning_length),
    AN_FIELD(anneal_piece, WHOLE, token),
    AN_LIST(anneal_piece, logprobs, logprob_count, LOGPROB),
    AN_LIST(anneal_piece, tool_calls, tool_call_count, CALL),
    {0},
};

/* Its tokens and logprobs stay behind: the pieces have them. */
#define F(kind, name) AN_FIELD(anneal_result, kind, name)
static const an_field RESULT[] = {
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

json_t *an_event_json(const an_event *e) {
    json_t *all = json_pack("{s:I}", "choice", (json_int_t)e->choice), *spellings = json_array();
    for (size_t i = 0; e->piece && i < e->piece->logprob_count; i++)
        spellings = an_json_push(spellings, an_struct_json(SPELLING, &e->spellings[i]));
    all = an_json_put(all, "spellings", spellings);
    return e->piece ? an_json_put(all, "piece", an_struct_json(PIECE, e->piece))
                    : an_json_put(all, "result", an_struct_json(RESULT, e->result));
}

static bool read_piece(const json_t *from, an_arena *arena, an_event *out) {
    anneal_piece *piece = an_arena_alloc(arena, sizeof *piece);
    if (!piece || !an_read_struct(PIECE, json_object_get(from, "piece"), piece, arena)) return false;
    an_spelling *spellings = an_arena_alloc(arena, piece->logprob_count * sizeof *spellings);
    for (size_t i = 0; spellings && i < piece->logprob_count; i++)
        if (!an_read_struct(SPELLING, json_array_get(json_object_get(from, "spellings"), i), &spellings[i], arena))
            return false;
    out->piece = piece;
    out->spellings = spellings;
    return spellings != NULL;
}

bool an_read_event(const json_t *from, an_arena *brief, an_arena *lasting, an_event *out) {
    *out = (an_event){.choice = (size_t)json_integer_value(json_object_get(from, "choice"))};
    if (json_object_get(from, "piece")) return read_piece(from, brief, out);
    anneal_result *result = an_arena_alloc(lasting, sizeof *result);
    out->result = result;
    return result && an_read_struct(RESULT, json_object_get(from, "result"), result, lasting) &&
           (unsigned)result->finish <= ANNEAL_FINISH_TOOL_CALLS;
}

/* ---- Prefixes ---- */

enum { SHORTEST_PREFIX = 128, MOST_PREFIXES = 32 };

static uint64_t fnv1a(uint64_t hash, const char *bytes, size_t length) {
    for (size_t i = 0; i < length; i++) hash = (hash ^ (uint8_t)bytes[i]) * 0x100000001b3;
    return hash;
}

/* The cuts lie at multiples of a power of two, so a longer prompt's are among a shorter one's. A beginning that is less
 * than a quarter of the prompt saves too little to choose a worker by. A collision costs only a poorer choice. */
json_t *an_prefixes_of(const an_order *order) {
    const anneal_request *first = order->choices;
    const char *text = first->chat_json ? first->chat_json : first->prompt;
    size_t length = text ? strlen(text) : first->token_count * sizeof *first->tokens, step = SHORTEST_PREFIX / 2;
    if (!text) text = (const char *)first->tokens;
    while (length / step > MOST_PREFIXES) step *= 2;
    json_t *names = json_array();
    uint64_t hash = fnv1a(0xcbf29ce484222325, order->model, strlen(order->model) + 1);
    for (size_t cut = step; cut <= length; cut += step) {
        hash = fnv1a(hash, text + cut - step, step);
        if (cut >= SHORTEST_PREFIX && cut >= length / 4)
            (void)json_array_insert_new(names, 0, json_sprintf("%016" PRIx64, hash));
    }
    return names;
}
