/* drive_constraint.c: drive_constraint TOKENIZER_JSON runs each line of standard input, and answers with a line.
 *
 *   in:  {"schema": TEXT, "closed": false, "chat": {...}, "format": INDEX, "think": false, "in_reasoning": false,
 *         "most_thinking": 0, "audit": false}, with one of
 *            "feeds": [[id, ...], ...]                                    each goes to a fresh constraint and reply
 *            "walks": N, "seed": N, "closers": [id, ...], "steps": N      random replies
 *   out: {"runs": [{"refused_at", "may_end", "ended", "text", "reasoning", "calls", "forced"}, ...]}
 *        or {"code", "error"} */
#include <stdio.h>
#include <stdlib.h>

#include "base/json.h"
#include "text/chat/reply.h"
#include "text/constraint/constraint.h"
#include "text/constraint/grammar_request.h"

static an_constraint_options options;
static int32_t end_token;
static an_format_cache formats;

typedef struct {
    an_constraint *constraint;
    an_reply *reply;
    an_request_grammar asked;
    an_grammar_state state; /* for following a byte at a time beside the constraint */
    an_trail trail;
} run;

static void must(bool fine) {
    if (!fine) abort();
}

static json_int_t number(const json_t *job, const char *name) { return json_integer_value(json_object_get(job, name)); }

static an_code start(const json_t *job, run *r, an_error *error) {
    *r = (run){.asked.formats = &formats};
    an_grammar *g = &r->asked.grammar;
    an_code code = an_grammar_read(&r->asked, json_string_value(json_object_get(job, "schema")),
                                   json_is_true(json_object_get(job, "closed")), json_object_get(job, "chat"),
                                   an_markers_tool_syntax((size_t)number(job, "format")), error);
    g->sections.in_reasoning = json_is_true(json_object_get(job, "in_reasoning"));
    if (g->sections.in_reasoning || json_is_true(json_object_get(job, "think")))
        g->sections.think = an_markers_think_default();
    options.most_thinking = (size_t)number(job, "most_thinking");
    r->state = an_grammar_start(g);
    an_reply_options reply = {.sections = g->sections};
    if (code == ANNEAL_OK)
        must(!an_constraint_new(g, &options, &r->constraint, NULL) && !an_reply_new(&reply, &r->reply, NULL));
    else
        an_request_grammar_free(&r->asked);
    return code;
}

static const uint32_t *allowed(run *r) {
    must(!an_constraint_prepare(r->constraint, NULL, &(size_t){0}, NULL, NULL));
    return an_constraint_allowed(r->constraint, 0);
}

static bool step_bytes(run *r, an_grammar_state *state, int32_t token) {
    size_t length;
    const char *bytes = an_tokenizer_bytes(options.tokenizer, token, &length);
    for (size_t i = 0; i < length; i++)
        if (!an_grammar_step(&r->asked.grammar, state, (uint8_t)bytes[i], &r->trail)) return false;
    return true;
}

/* The trees, the plain block and what is remembered must agree with trying every token. */
static void audit(run *r, const uint32_t *set) {
    for (int32_t id = 0; id < an_tokenizer_size(options.tokenizer); id++) {
        struct an_trail_mark mark = r->trail.top;
        an_grammar_state state = r->state;
        must(an_markers_is_silent(options.tokenizer, id) || step_bytes(r, &state, id) == an_bitset_has(set, id));
        r->trail.top = mark;
    }
}

static void take(run *r, int32_t token) {
    must(!an_constraint_accept(r->constraint, token, NULL) &&
         !an_reply_add_token(r->reply, options.tokenizer, token, NULL));
    if (!an_markers_is_silent(options.tokenizer, token)) must(step_bytes(r, &r->state, token));
}

static json_t *finish(run *r, json_int_t refused_at) {
    int32_t draft[24];
    size_t count;
    must(!an_constraint_forced(r->constraint, AN_COUNT(draft), draft, &count, NULL, NULL) &&
         !an_reply_finish(r->reply, NULL));
    an_reply_view view = an_reply_read(r->reply);
    json_t *calls = json_array(), *forced = json_array();
    for (const an_tool_call *c = view.calls; view.call_count && c < view.calls + view.call_count; c++)
        calls = an_json_push(calls, json_pack("[s, s?, b]", c->name, c->arguments.data, c->complete));
    for (size_t i = 0; i < count; i++) forced = an_json_push(forced, json_integer(draft[i]));
    json_t *all = json_pack("{s:I, s:b, s:b, s:s%, s:s%, s:o, s:o}", "refused_at", refused_at, "may_end",
                            an_bitset_has(allowed(r), end_token), "ended", an_constraint_has_ended(r->constraint),
                            "text", view.text, view.text_length, "reasoning", view.reasoning, view.reasoning_length,
                            "calls", calls, "forced", forced);
    an_constraint_free(r->constraint);
    an_reply_free(r->reply);
    an_trail_free(&r->trail);
    an_request_grammar_free(&r->asked);
    return all;
}

static json_t *feed(run *r, const json_t *ids, bool audited) {
    for (size_t i = 0; i < json_array_size(ids); i++) {
        int32_t id = (int32_t)json_integer_value(json_array_get(ids, i));
        if (audited) audit(r, allowed(r));
        if (!an_bitset_has(allowed(r), id)) return finish(r, (json_int_t)i);
        take(r, id);
    }
    return finish(r, -1);
}

/* Any allowed token, but often one that brings the end nearer. -1 at a dead end. */
static int32_t choose(const uint32_t *set, const json_t *closers) {
    for (int tries = (int)(random() % 4); tries > 0; tries--) {
        int32_t id = (int32_t)json_integer_value(json_array_get(closers, (size_t)random() % json_array_size(closers)));
        if (an_bitset_has(set, id)) return id;
    }
    long count = 0;
    for (size_t i = 0; i < options.tree->words; i++) count += __builtin_popcount(set[i]);
    if (!count) return -1;
    int32_t id = 0;
    for (long left = random() % count; left > 0 || !an_bitset_has(set, id); id++)
        if (an_bitset_has(set, id)) left--;
    return id;
}

static json_t *walk(run *r, const json_t *job) {
    for (json_int_t i = 0; i < number(job, "steps") && !an_constraint_has_ended(r->constraint); i++) {
        const uint32_t *set = allowed(r);
        if (json_is_true(json_object_get(job, "audit"))) audit(r, set);
        int32_t id = choose(set, json_object_get(job, "closers"));
        if (id < 0) return finish(r, i);
        if (id == end_token) break;
        take(r, id);
    }
    return finish(r, -1);
}

static json_t *answer(const json_t *job) {
    const json_t *feeds = json_object_get(job, "feeds");
    json_t *runs = json_array();
    srandom((unsigned)number(job, "seed"));
    for (size_t i = 0; i < (feeds ? json_array_size(feeds) : (size_t)number(job, "walks")); i++) {
        run r;
        an_error error;
        if (start(job, &r, &error) != ANNEAL_OK) {
            json_decref(runs);
            return json_pack("{s:i, s:s}", "code", error.code, "error", error.message);
        }
        runs =
            an_json_push(runs, feeds ? feed(&r, json_array_get(feeds, i), json_is_true(json_object_get(job, "audit")))
                                     : walk(&r, job));
    }
    return json_pack("{s:o}", "runs", runs);
}

int main(int count, char **arguments) {
    an_problems problems = {0};
    an_tokenizer *tokenizer = count == 2 ? an_tokenizer_load(arguments[1], &problems) : NULL;
    an_token_tree *tree = NULL;
    must(tokenizer && !an_token_tree_new(tokenizer, &tree, NULL));
    end_token = an_tokenizer_added(tokenizer, "<|im_end|>");
    options = (an_constraint_options){tokenizer, tree, &end_token, 1, 0};
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, stdin) > 0;) {
        json_t *job = json_loads(line, JSON_ALLOW_NUL, NULL), *result = job ? answer(job) : NULL;
        must(result && json_dumpf(result, stdout, 0) == 0 && puts("") >= 0 && fflush(stdout) == 0);
        json_decref(job);
        json_decref(result);
    }
    free(line);
    an_format_cache_free(&formats);
    an_token_tree_free(tree);
    an_tokenizer_free(tokenizer);
    an_problems_free(&problems);
    return 0;
}
