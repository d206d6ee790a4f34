#include "text/constraint/constraint.h"

#include <stdlib.h>

#include "text/constraint/matcher/match_string.h"

enum {
    CACHED_SETS = 16,
    LONGEST_FORCED = 128,
    READING_WORK = AN_WATCH_INTERVAL / 2048 /* what a watch counts for a step of one reading */
};

typedef struct {
    an_grammar_state state;
    size_t thought; /* tokens */
} position;

typedef struct {
    an_grammar_state state;
    struct an_trail_mark mark;
} frame;

/* The plain tokens that a pattern takes: finding those can mean trying most of the vocabulary. */
typedef struct {
    an_json_outlook outlook;
    uint32_t *set;
} cached_set;

struct an_constraint {
    const an_grammar *grammar;
    an_constraint_options options;
    an_trail trail;
    position now;
    an_watch *watch; /* of the call under way */
    uint32_t *sets;
    size_t set_capacity;
    cached_set cache[CACHED_SETS];
    size_t cached_count;
    frame frames[AN_TREE_DEPTH + 1];
};

an_code an_constraint_new(const an_grammar *grammar, const an_constraint_options *options, an_constraint **out,
                          an_error *error) {
    an_constraint *c = calloc(1, sizeof *c);
    *out = c;
    if (!c) return an_no_memory(error);
    c->grammar = grammar;
    c->options = *options;
    c->now.state = an_grammar_start(c->grammar);
    return ANNEAL_OK;
}

void an_constraint_free(an_constraint *c) {
    if (!c) return;
    an_trail_free(&c->trail);
    for (size_t i = 0; i < CACHED_SETS; i++) free(c->cache[i].set);
    free(c->sets);
    free(c);
}

/* Before a step from this state, whose cost goes with the readings that it has open. */
static inline bool may_go_on(an_constraint *c, const an_grammar_state *state) {
    return !an_stops_after((an_pace){.watch = c->watch}, (1 + (size_t)state->json.leaf_count) * READING_WORK);
}

static an_code end_work(const an_constraint *c, an_error *error) {
    return an_has_stopped(c->watch) ? ANNEAL_CANCELLED : an_trail_check(&c->trail, error);
}

/* ---- The tokens that may come next ---- */

static void walk(an_constraint *c, const an_token_trie *tree, const an_grammar_state *from, uint32_t *set) {
    c->frames[0] = (frame){*from, c->trail.top};
    for (size_t i = 0; i < tree->count;) {
        const an_token_trie_node *node = &tree->nodes[i];
        frame *next = &c->frames[node->depth + 1];
        if (!may_go_on(c, &next[-1].state)) break;
        next->state = next[-1].state;
        c->trail.top = next[-1].mark;
        bool taken = an_grammar_step(c->grammar, &next->state, node->byte, &c->trail);
        next->mark = c->trail.top;
        if (taken && node->token >= 0) an_bitset_add(set, node->token);
        i = taken ? i + 1 : node->past;
    }
    c->trail.top = c->frames[0].mark;
}

static const cached_set *find_cached(const an_constraint *c, an_json_outlook outlook) {
    if (!outlook.shape) return NULL;
    for (const cached_set *m = c->cache; m < c->cache + CACHED_SETS; m++)
        if (m->outlook.shape == outlook.shape && m->outlook.state == outlook.state &&
            m->outlook.length == outlook.length)
            return m;
    return NULL;
}

/* In place of the oldest. */
static void add_to_cache(an_constraint *c, an_json_outlook outlook, const uint32_t *set, size_t bytes) {
    cached_set *m = &c->cache[c->cached_count % CACHED_SETS];
    c->cached_count++;
    if (!m->set) m->set = malloc(bytes);
    if (!m->set) {
        c->trail.failed = true;
        return;
    }
    m->outlook = outlook;
    memcpy(m->set, set, bytes);
}

static void find_plain(an_constraint *c, const an_grammar_state *state, bool open, uint32_t *set) {
    const an_token_tree *tree = c->options.tree;
    const an_json_state *json = an_grammar_json(c->grammar, state);
    an_json_outlook outlook = json ? an_json_look_ahead(json, tree->longest)
                                   : (an_json_outlook){.room = open ? tree->longest : 0, .more = !open};
    const cached_set *known = find_cached(c, outlook);
    if (known) {
        memcpy(set, known->set, tree->words * sizeof *set);
        return;
    }
    an_token_tree_plain(tree, outlook.room, set);
    if (outlook.more) walk(c, &tree->plain, state, set);
    if (outlook.shape && !an_has_stopped(c->watch)) add_to_cache(c, outlook, set, tree->words * sizeof *set);
}

static void find_allowed(an_constraint *c, const an_grammar_state *state, uint32_t *set) {
    const an_constraint_options *o = &c->options;
    bool open = an_grammar_is_open(c->grammar, state), may_end = an_grammar_may_end(c->grammar, state);
    find_plain(c, state, open, set);
    walk(c, &o->tree->other, state, set);
    if (open)
        for (size_t i = 0; i < o->tree->words; i++) set[i] |= o->tree->silent_set[i];
    for (const int32_t *id = o->end_tokens; id < o->end_tokens + o->end_token_count; id++) {
        set[*id / 32] &= ~(1U << *id % 32);
        if (may_end) an_bitset_add(set, *id);
    }
}

static void advance(an_constraint *c, position *at, int32_t token) {
    size_t length = 0;
    const char *bytes = an_tokenizer_bytes(c->options.tokenizer, token, &length);
    if (an_bitset_has(c->options.tree->silent_set, token)) length = 0;
    for (size_t i = 0; i < length; i++)
        if (!an_grammar_step(c->grammar, &at->state, (uint8_t)bytes[i], &c->trail)) break;
    if (!c->options.most_thinking || at->state.sections.section != AN_SECTION_THINKING) return;
    at->thought++;
    if (at->thought >= c->options.most_thinking) an_sections_end_thinking(&at->state.sections);
}

an_code an_constraint_prepare(an_constraint *c, const int32_t *draft, size_t *count, an_watch *watch, an_error *error) {
    c->watch = watch;
    size_t words = c->options.tree->words;
    if (!an_reserve(&c->sets, &c->set_capacity, (*count + 1) * words, sizeof *c->sets)) return an_no_memory(error);
    struct an_trail_mark mark = c->trail.top;
    position at = c->now;
    find_allowed(c, &at.state, c->sets);
    size_t kept = 0;
    while (!an_has_stopped(c->watch) && kept < *count && an_bitset_has(c->sets + kept * words, draft[kept])) {
        advance(c, &at, draft[kept]);
        if (c->trail.failed || an_grammar_has_ended(&at.state)) break;
        kept++;
        find_allowed(c, &at.state, c->sets + kept * words);
    }
    *count = kept;
    c->trail.top = mark;
    return end_work(c, error);
}

const uint32_t *an_constraint_allowed(const an_constraint *c, size_t drafted) {
    return c->sets + drafted * c->options.tree->words;
}

an_code an_constraint_accept(an_constraint *c, int32_t token, an_error *error) {
    advance(c, &c->now, token);
    an_grammar_checkpoint(&c->now.state, &c->trail);
    return an_trail_check(&c->trail, error);
}

bool an_constraint_has_ended(const an_constraint *c) { return an_grammar_has_ended(&c->now.state); }

/* ---- Forced text ---- */

static bool takes(an_constraint *c, an_grammar_state state, int byte) {
    struct an_trail_mark mark = c->trail.top;
    bool taken = may_go_on(c, &state) && an_grammar_step(c->grammar, &state, (uint8_t)byte, &c->trail);
    c->trail.top = mark;
    return taken;
}

/* 0 if there is a choice. Gaps and escapes are other ways to write the same thing, so they are not one. */
static int forced_byte(an_constraint *c, const an_grammar_state *state) {
    const an_json_state *json = an_grammar_json(c->grammar, state);
    int usual = json ? an_json_usual_gap(json) : an_grammar_usual_byte(c->grammar, state), only = 0;
    if (usual || an_grammar_may_end(c->grammar, state)) return usual > 0 ? usual : 0;
    for (int byte = 1; byte < 256; byte++) {
        bool spelling = json && (json->phase == AN_JSON_TEXT ? byte == '\\' : byte <= ' ');
        if (spelling || !takes(c, *state, byte)) continue;
        if (only) return 0;
        only = byte;
    }
    return only;
}

an_code an_constraint_forced(an_constraint *c, size_t room, int32_t *out, size_t *count, an_watch *watch,
                             an_error *error) {
    c->watch = watch;
    char text[LONGEST_FORCED];
    size_t length = 0;
    struct an_trail_mark mark = c->trail.top;
    an_grammar_state state = c->now.state;
    while (room && length < sizeof text) {
        int byte = forced_byte(c, &state);
        if (!byte || !an_grammar_step(c->grammar, &state, (uint8_t)byte, &c->trail)) break;
        text[length++] = (char)byte;
    }
    c->trail.top = mark;
    while (length && (text[length - 1] == ' ' || text[length - 1] == '\n')) length--; /* a gap joins what follows it */
    an_tokens tokens = {0};
    an_code code = length ? an_tokenizer_encode(c->options.tokenizer, text, length, NULL, &tokens, NULL) : ANNEAL_OK;
    *count = code == ANNEAL_OK ? an_min(room, tokens.count) : 0; /* part of a character is no draft */
    for (size_t i = 0; i < *count; i++) out[i] = tokens.ids[i];
    free(tokens.ids);
    return code == ANNEAL_NO_MEMORY ? an_no_memory(error) : end_work(c, error);
}
