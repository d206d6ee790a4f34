/* drafter.h: guesses the next tokens of a sequence from its own past.
 *
 * The guess is whatever followed an earlier occurrence of the last few tokens, or of the last few letters: an edit
 * often changes only case, spacing or punctuation, and with them the tokens. Every token that the model makes tests the
 * guess, drafted or not, so the drafter learns at no cost how far this request can trust each kind of match. */
#pragma once

#include "base/error.h"

enum { AN_MAX_DRAFT = 24, AN_MATCH_CLASSES = 8 };

typedef enum {
    AN_MATCH_TOKENS,  /* the same tokens, anywhere */
    AN_MATCH_RESUMED, /* the same tokens, just past the place where copying broke off */
    AN_MATCH_LETTERS, /* the same letters and digits */
    AN_MATCH_KINDS,
} an_drafter_match_kind;

/* An earlier place that ends as the sequence does. */
typedef struct {
    size_t next;   /* the position of the token that followed */
    size_t length; /* tokens in common; 0 for no match */
    an_drafter_match_kind kind;
} an_drafter_match;

/* Start from {0}. */
typedef struct {
    struct an_drafter_token *past;
    size_t count, capacity;
    uint32_t *slots; /* by hash of a few tokens or letters: the position after their latest occurrence */
    size_t slot_count, indexed;
    an_drafter_match match;
    size_t broke_at, broke_when; /* the last copy's next position, and the sequence's length, when the two parted */
    float trust, class_trust[AN_MATCH_KINDS][AN_MATCH_CLASSES]; /* learned log-odds */
} an_drafter;

/* Adds a token with its text. `made` says that it belongs to the answer. The work for a token is constant. */
an_code an_drafter_add(an_drafter *drafter, int32_t token, const char *text, size_t length, bool made, an_error *error);
/* Writes up to `room` tokens that are worth verifying, given that the first `cheap` cost little, and counts them. */
size_t an_drafter_propose(const an_drafter *drafter, size_t cheap, size_t room, int32_t *out);
void an_drafter_free(an_drafter *drafter);
