/* draft.h: guesses the next tokens of a sequence from its own past.
 *
 * The guess is whatever followed an earlier occurrence of the last few tokens. Every token that the model makes tests
 * the guess, drafted or not, so the drafter learns at no cost how far this request can trust a match of each length. */
#pragma once

#include "base/error.h"

enum { AN_MAX_DRAFT = 24, AN_MATCH_CLASSES = 9 };

/* An earlier place that ends as the sequence does. */
typedef struct {
    size_t next;   /* the position of the token that followed; 0 for no match */
    size_t length; /* tokens in common */
    bool resumed;  /* it is just past the place where copying broke off */
} an_match;

/* Start from {0}. */
typedef struct {
    uint32_t *slots; /* by hash of a few tokens: the position after their latest occurrence */
    size_t slot_count, indexed;
    an_match match;
    size_t broke_at, broke_when; /* the last copy's next position, and the sequence's length, when the two parted */
    float trust, class_trust[2][AN_MATCH_CLASSES]; /* learned log-odds */
} an_drafter;

/* Call it with the prompt, and again each time that one token has been added. */
an_code an_drafter_follow(an_drafter *drafter, const int32_t *tokens, size_t count, an_error *error);
/* Writes up to `room` tokens that are worth verifying, given that the first `cheap` cost little, and counts them. */
size_t an_drafter_propose(const an_drafter *drafter, const int32_t *tokens, size_t count, size_t cheap, size_t room,
                          int32_t *out);
void an_drafter_free(an_drafter *drafter);
