/* logprobs.h: a choice's log-probabilities, kept small until they are written, since as JSON they take many times the
 * room. */
#pragma once

#include "base/json.h"
#include "service/models/generation.h"

/* Start from {0}. */
typedef struct {
    an_buffer records;
} an_logprob_list;

/* What is written for each token: a {"token", "logprob", "bytes", "top_logprobs"}, or one column of OpenAI's older
 * route. */
typedef enum {
    AN_LOGPROBS_AS_ENTRIES,
    AN_LOGPROBS_AS_TOKENS,
    AN_LOGPROBS_AS_VALUES,
    AN_LOGPROBS_AS_TOPS,
    AN_LOGPROBS_AS_OFFSETS
} an_logprob_form;

/* Start from {0}. */
typedef struct {
    size_t at;
    size_t characters; /* of the tokens before */
} an_logprob_cursor;

/* False if memory ran out. */
bool an_logprobs_add(an_logprob_list *list, const an_generation_event *event);
static inline bool an_logprobs_remain(const an_logprob_list *list, const an_logprob_cursor *cursor) {
    return cursor->at < list->records.length;
}
/* The value for the token at the cursor, which moves on. NULL if memory ran out. */
json_t *an_logprobs_next(const an_logprob_list *list, an_logprob_cursor *cursor, an_logprob_form form);
