/* drafter.c: the numbers here were fitted to SmolLM2-360M's replies to the prompts in bench/prompts.toml. */
#include "engine/draft/drafter.h"

#include <stdlib.h>

#include "base/memory.h"

typedef struct an_drafter_token {
    uint64_t letters; /* the last eight letters and digits up to here, in lower case, the newest in the low byte */
    int32_t token;
} an_drafter_token;

enum {
    LONGEST = 32,    /* matches are measured up to this */
    EDIT_REACH = 16, /* an edit may drop or insert this many tokens */
    COPY_MERIT = 10, /* a match this good is taken for copying */
    SLOTS_PER_TOKEN = 16,
};
static const size_t TOKEN_KEYS[] = {1, 2, 3, 5, 8};
static const struct {
    uint64_t mask;
    size_t tokens; /* that so many letters are worth */
} LETTER_KEYS[] = {{UINT64_MAX, 2}, {UINT64_MAX >> 24, 1}};
/* A match's merit is twice its length, and this for its kind. */
static const size_t KIND_MERIT[AN_MATCH_KINDS] = {0, 8, 1};

/* The longest match of each class, and the log-odds that its next token is right before anything is learned. */
static const size_t CLASS_ENDS[AN_MATCH_CLASSES - 1] = {1, 2, 3, 5, 8, 15, 31};
static const float PRIOR[AN_MATCH_KINDS][AN_MATCH_CLASSES] = {
    {-1.4F, -0.3F, 0.4F, 0.6F, 1.1F, 1.8F, 2.6F, 3.2F},
    {-0.4F, 0.7F, 1.1F, 1.2F, 1.4F, 1.8F, 2.5F, 3.2F},
    {-0.3F, 0.5F, 1.0F, 1.2F, 1.4F, 1.8F, 2.5F, 3.2F},
};
#define LEARNING_RATE 0.1F
#define MOST_TRUST 2.0F
/* A token is drafted if the chance that it and all before it are right reaches the first of these, or the second if the
 * token is not among those that cost little. */
#define CHEAP_CHANCE 0.1F
#define COSTLY_CHANCE 0.5F
/* Even cheap rows cost something, in the head above all, so a draft must be expected to win this much. */
#define LEAST_GAIN 0.25F

/* ---- How far to trust a match ---- */

static size_t class_of(size_t length) {
    size_t index = 0;
    while (index < AN_COUNT(CLASS_ENDS) && length > CLASS_ENDS[index]) index++;
    return index;
}

static float chance(const an_drafter *drafter, an_drafter_match_kind kind, size_t length) {
    size_t index = class_of(length);
    return 1 / (1 + expf(-(PRIOR[kind][index] + drafter->trust + drafter->class_trust[kind][index])));
}

static void adjust_trust(float *trust, float surprise) {
    *trust = fmaxf(-MOST_TRUST, fminf(MOST_TRUST, *trust + LEARNING_RATE * surprise));
}

static void learn(an_drafter *drafter, bool right) {
    an_drafter_match match = drafter->match;
    float surprise = (float)right - chance(drafter, match.kind, match.length);
    adjust_trust(&drafter->trust, surprise);
    adjust_trust(&drafter->class_trust[match.kind][class_of(match.length)], surprise);
}

/* ---- The index. Slots collide and are overwritten, so what they hold is checked before use. ---- */

static uint64_t hash_mix(uint64_t hash, uint64_t more) { return (hash ^ hash >> 29 ^ more) * 0x9E3779B97F4A7C15U; }

static uint32_t *slot_of(const an_drafter *drafter, uint64_t hash) {
    return &drafter->slots[(hash_mix(hash, 0) >> 32) & (drafter->slot_count - 1)];
}

static uint32_t *token_slot(const an_drafter *drafter, size_t end, size_t length) {
    uint64_t hash = hash_mix(0, length);
    for (size_t i = end - length; i < end; i++) hash = hash_mix(hash, (uint64_t)drafter->past[i].token);
    return slot_of(drafter, hash);
}

static uint32_t *letter_slot(const an_drafter *drafter, size_t end, uint64_t mask) {
    return slot_of(drafter, hash_mix(mask, drafter->past[end - 1].letters & mask));
}

static bool ends_in_letters(const an_drafter *drafter, size_t end) {
    return end > 1 && drafter->past[end - 1].letters != drafter->past[end - 2].letters;
}

/* Indexes every place that has a token after it. The table is rebuilt only when it doubles. */
static an_code extend_index(an_drafter *drafter, an_error *error) {
    if (drafter->count * SLOTS_PER_TOKEN > drafter->slot_count) {
        size_t slot_count = 4096;
        while (slot_count < drafter->count * SLOTS_PER_TOKEN) slot_count *= 2;
        uint32_t *slots = calloc(slot_count, sizeof *slots);
        if (!slots) return an_no_memory(error);
        free(drafter->slots);
        drafter->slots = slots;
        drafter->slot_count = slot_count;
        drafter->indexed = 0;
    }
    for (size_t end = drafter->indexed; end < drafter->count; end++) {
        for (size_t i = 0; i < AN_COUNT(TOKEN_KEYS) && TOKEN_KEYS[i] <= end; i++)
            *token_slot(drafter, end, TOKEN_KEYS[i]) = (uint32_t)end;
        if (!ends_in_letters(drafter, end)) continue;
        for (size_t i = 0; i < AN_COUNT(LETTER_KEYS); i++)
            *letter_slot(drafter, end, LETTER_KEYS[i].mask) = (uint32_t)end;
    }
    drafter->indexed = drafter->count;
    return ANNEAL_OK;
}

/* ---- Matching ---- */

static size_t merit(an_drafter_match match) { return match.length ? 2 * match.length + KIND_MERIT[match.kind] : 0; }

static void consider(an_drafter *drafter, an_drafter_match match) {
    if (merit(match) > merit(drafter->match)) drafter->match = match;
}

static void consider_tokens(an_drafter *drafter, size_t next, an_drafter_match_kind kind) {
    const an_drafter_token *past = drafter->past;
    size_t length = 0;
    while (length < an_min(next, LONGEST) && past[next - 1 - length].token == past[drafter->count - 1 - length].token)
        length++;
    consider(drafter, (an_drafter_match){next, length, kind});
}

static void search(an_drafter *drafter) {
    size_t count = drafter->count;
    bool editing = drafter->broke_at && count - drafter->broke_when <= EDIT_REACH;
    if (editing)
        for (size_t skip = 1; skip <= EDIT_REACH && drafter->broke_at + skip < count; skip++)
            consider_tokens(drafter, drafter->broke_at + skip, AN_MATCH_RESUMED);
    for (size_t i = 0; i < AN_COUNT(TOKEN_KEYS) && TOKEN_KEYS[i] <= count; i++)
        consider_tokens(drafter, *token_slot(drafter, count, TOKEN_KEYS[i]), AN_MATCH_TOKENS);
    if (!ends_in_letters(drafter, count)) return;
    for (size_t i = 0; i < AN_COUNT(LETTER_KEYS); i++) {
        size_t next = *letter_slot(drafter, count, LETTER_KEYS[i].mask);
        if (next && !((drafter->past[next - 1].letters ^ drafter->past[count - 1].letters) & LETTER_KEYS[i].mask))
            consider(drafter, (an_drafter_match){next, LETTER_KEYS[i].tokens, AN_MATCH_LETTERS});
    }
}

/* Carries the match over the newest token, or drops it. */
static void follow(an_drafter *drafter) {
    an_drafter_match *match = &drafter->match;
    bool right = drafter->past[match->next].token == drafter->past[drafter->count - 1].token;
    learn(drafter, right);
    if (!right && merit(*match) >= COPY_MERIT) {
        drafter->broke_at = match->next;
        drafter->broke_when = drafter->count;
    }
    if (right) {
        match->next++;
        match->length++;
    } else {
        *match = (an_drafter_match){0};
    }
}

static uint64_t add_letters(uint64_t letters, const char *text, size_t length) {
    for (size_t i = 0; i < length; i++) {
        unsigned byte = (unsigned char)text[i];
        if (byte >= 'A' && byte <= 'Z') byte += 'a' - 'A';
        if ((byte >= 'a' && byte <= 'z') || (byte >= '0' && byte <= '9') || byte >= 0x80) letters = letters << 8 | byte;
    }
    return letters;
}

an_code an_drafter_add(an_drafter *drafter, int32_t token, const char *text, size_t length, bool made,
                       an_error *error) {
    if (!an_reserve(&drafter->past, &drafter->capacity, drafter->count + 1, sizeof(an_drafter_token)))
        return an_no_memory(error);
    uint64_t letters = drafter->count ? drafter->past[drafter->count - 1].letters : 0;
    drafter->past[drafter->count++] = (an_drafter_token){add_letters(letters, text, length), token};
    if (!made) return ANNEAL_OK;
    AN_TRY(extend_index(drafter, error));
    if (drafter->match.length) follow(drafter);
    if (drafter->match.length < LONGEST) search(drafter);
    return ANNEAL_OK;
}

size_t an_drafter_propose(const an_drafter *drafter, size_t cheap, size_t room, int32_t *out) {
    an_drafter_match match = drafter->match;
    if (!match.length) return 0;
    float all_right = 1, gain = 0;
    size_t length = 0;
    for (; length < an_min(room, AN_MAX_DRAFT); length++) {
        all_right *= chance(drafter, match.kind, match.length + length);
        if (all_right < (length < cheap ? CHEAP_CHANCE : COSTLY_CHANCE)) break;
        gain += all_right;
        size_t from = match.next + length; /* a loop runs on into its own draft */
        out[length] = from < drafter->count ? drafter->past[from].token : out[from - drafter->count];
    }
    return gain >= LEAST_GAIN ? length : 0;
}

void an_drafter_free(an_drafter *drafter) {
    free(drafter->past);
    free(drafter->slots);
    *drafter = (an_drafter){0};
}
