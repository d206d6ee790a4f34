#include "engine/draft.h"

#include <stdlib.h>

#include "base/memory.h"

enum {
    LONGEST = 32,     /* matches are measured up to this */
    COPY_LENGTH = 3,  /* a match this long is taken for copying */
    EDIT_REACH = 12,  /* an edit may drop or insert this many tokens */
    RESUME_BONUS = 2, /* a match just past an edit is as good as one this much longer elsewhere */
    SLOTS_PER_TOKEN = 16,
};
static const size_t KEY_LENGTHS[] = {1, 2, 3, 5, 8};

/* The longest match of each class, and the log-odds that its next token is right before anything is learned. */
static const size_t CLASS_ENDS[AN_MATCH_CLASSES - 1] = {0, 1, 2, 3, 5, 8, 15, 31};
static const float PRIOR[2][AN_MATCH_CLASSES] = {
    {-3.0F, -1.7F, -0.7F, 0.0F, 0.5F, 1.1F, 1.8F, 2.4F, 3.2F},
    {-1.0F, 0.0F, 0.7F, 1.1F, 1.4F, 1.7F, 2.0F, 2.5F, 3.2F},
};
#define LEARNING_RATE 0.2F
#define MOST_TRUST 2.0F
/* A token is drafted if it and all before it are right with this chance: one that is cheap, and one that is not. */
#define CHEAP_CHANCE 0.25F
#define DEAR_CHANCE 0.6F

/* ---- How far to trust a match ---- */

static size_t class_of(size_t length) {
    size_t index = 0;
    while (index < AN_COUNT(CLASS_ENDS) && length > CLASS_ENDS[index]) index++;
    return index;
}

static float chance(const an_drafter *drafter, bool resumed, size_t length) {
    size_t index = class_of(length);
    return 1 / (1 + expf(-(PRIOR[resumed][index] + drafter->trust + drafter->class_trust[resumed][index])));
}

static void nudge(float *trust, float surprise) {
    *trust = fmaxf(-MOST_TRUST, fminf(MOST_TRUST, *trust + LEARNING_RATE * surprise));
}

static void learn(an_drafter *drafter, bool right) {
    an_match match = drafter->match;
    float surprise = (float)right - chance(drafter, match.resumed, match.length);
    nudge(&drafter->trust, surprise);
    nudge(&drafter->class_trust[match.resumed][class_of(match.length)], surprise);
}

/* ---- The index ---- */

/* Slots collide and are overwritten; what they hold is checked against the tokens before use. */
static uint32_t *slot_of(const an_drafter *drafter, const int32_t *end, size_t length) {
    uint64_t hash = length;
    for (const int32_t *token = end - length; token < end; token++)
        hash = (hash ^ hash >> 29 ^ (uint64_t)*token << 8) * 0x9E3779B97F4A7C15U;
    return &drafter->slots[(hash >> 32) & (drafter->slot_count - 1)];
}

/* Indexes every place that has a token after it. The table doubles, so the work for a token is constant. */
static an_code extend_index(an_drafter *drafter, const int32_t *tokens, size_t count, an_error *error) {
    if (count * SLOTS_PER_TOKEN > drafter->slot_count) {
        size_t slot_count = 4096;
        while (slot_count < count * SLOTS_PER_TOKEN) slot_count *= 2;
        uint32_t *slots = calloc(slot_count, sizeof *slots);
        if (!slots) return an_no_memory(error);
        free(drafter->slots);
        drafter->slots = slots;
        drafter->slot_count = slot_count;
        drafter->indexed = 0;
    }
    for (; drafter->indexed < count; drafter->indexed++)
        for (size_t i = 0; i < AN_COUNT(KEY_LENGTHS) && KEY_LENGTHS[i] <= drafter->indexed; i++)
            *slot_of(drafter, tokens + drafter->indexed, KEY_LENGTHS[i]) = (uint32_t)drafter->indexed;
    return ANNEAL_OK;
}

/* ---- Matching ---- */

static size_t merit(an_match match) { return match.length + (match.resumed ? RESUME_BONUS : 0); }

static void consider(an_drafter *drafter, const int32_t *tokens, size_t count, an_match match) {
    while (match.length < an_min(match.next, LONGEST) &&
           tokens[match.next - 1 - match.length] == tokens[count - 1 - match.length])
        match.length++;
    if (match.length > 0 && merit(match) > merit(drafter->match)) drafter->match = match;
}

static void search(an_drafter *drafter, const int32_t *tokens, size_t count) {
    bool editing = drafter->broke_at && count - drafter->broke_when <= EDIT_REACH;
    for (size_t skip = 1; editing && skip <= EDIT_REACH && drafter->broke_at + skip < count; skip++)
        consider(drafter, tokens, count, (an_match){.next = drafter->broke_at + skip, .resumed = true});
    for (size_t i = 0; i < AN_COUNT(KEY_LENGTHS) && KEY_LENGTHS[i] <= count; i++)
        consider(drafter, tokens, count, (an_match){.next = *slot_of(drafter, tokens + count, KEY_LENGTHS[i])});
    /* With nothing better, suppose that the edit replaced one token with another. */
    if (editing && count == drafter->broke_when && merit(drafter->match) < RESUME_BONUS)
        drafter->match = (an_match){.next = drafter->broke_at + 1, .resumed = true};
}

an_code an_drafter_follow(an_drafter *drafter, const int32_t *tokens, size_t count, an_error *error) {
    AN_TRY(extend_index(drafter, tokens, count, error));
    an_match *match = &drafter->match;
    if (match->next) {
        bool right = tokens[match->next] == tokens[count - 1];
        learn(drafter, right);
        if (!right && merit(*match) >= COPY_LENGTH) {
            drafter->broke_at = match->next;
            drafter->broke_when = count;
        }
        *match = right ? (an_match){match->next + 1, match->length + 1, match->resumed} : (an_match){0};
    }
    if (match->length < LONGEST) search(drafter, tokens, count);
    return ANNEAL_OK;
}

size_t an_drafter_propose(const an_drafter *drafter, const int32_t *tokens, size_t count, size_t cheap, size_t room,
                          int32_t *out) {
    an_match match = drafter->match;
    float all_right = 1;
    size_t length = 0;
    for (; match.next && length < an_min(room, AN_MAX_DRAFT); length++) {
        all_right *= chance(drafter, match.resumed, match.length + length);
        if (all_right < (length < cheap ? CHEAP_CHANCE : DEAR_CHANCE)) break;
        size_t from = match.next + length;
        out[length] = from < count ? tokens[from] : out[from - count]; /* a loop runs on into its own draft */
    }
    return length;
}

void an_drafter_free(an_drafter *drafter) {
    free(drafter->slots);
    *drafter = (an_drafter){0};
}
