/* replies.c: a model's output, through the grammar and the reply's parser, which must agree on its calls. */
#include "base/json.h"
#include "base/utf8.h"
#include "fuzz/targets.h"
#include "text/chat/reply.h"
#include "text/constraint/grammar_request.h"

enum { LLAMA = 1, THINKS = 2, REQUIRED = 4, ONE_CALL = 8, WITH_SCHEMA = 16, CONTINUES = 32 };

static bool read_grammar(an_request_grammar *asked, unsigned switches) {
    json_t *chat =
        json_pack("{s:[{s:s}, {s:s, s:{}}], s:s, s:b}", "tools", "name", "f", "name", "ff", "parameters", "tool_choice",
                  switches & REQUIRED ? "required" : "auto", "parallel_tool_calls", !(switches & ONE_CALL));
    const char *schema = switches & WITH_SCHEMA ? "{}" : NULL;
    an_code code = an_grammar_read(asked, schema, false, chat, an_markers_tool_syntax(switches & LLAMA), NULL);
    json_decref(chat);
    asked->grammar.sections.continues = switches & CONTINUES;
    if ((switches & THINKS) && !(switches & CONTINUES)) asked->grammar.sections.think = an_markers_think_default();
    return code == ANNEAL_OK;
}

static void check(const an_reply_view *view, const an_grammar *grammar, const an_grammar_state *state) {
    must(an_is_utf8(view->text, view->text_length) && an_is_utf8(view->reasoning, view->reasoning_length));
    if (!an_grammar_may_end(grammar, state)) return;
    must((view->call_count > 0) == (state->sections.call.stage == AN_TOOL_WHOLE));
    for (size_t i = 0; i < view->call_count; i++) must(view->calls[i].complete);
}

/* The first byte has the switches. A byte that the grammar refuses is passed over, as a model could not write it. */
bool fuzz_reply(const char *bytes, size_t size) {
    an_request_grammar asked = {0};
    const an_grammar *grammar = &asked.grammar;
    bool whole = size && read_grammar(&asked, (uint8_t)bytes[0]);
    if (whole) {
        an_reply_options options = {.sections = grammar->sections};
        an_reply *reply;
        an_trail trail = {0};
        an_grammar_state state = an_grammar_start(grammar);
        must(an_reply_new(&options, &reply, NULL) == ANNEAL_OK);
        for (size_t i = 1; i < size; i++) {
            an_grammar_state next = state;
            bool taken = an_grammar_step(grammar, &next, (uint8_t)bytes[i], &trail);
            whole &= taken;
            if (!taken) continue;
            state = next;
            must(an_reply_add(reply, &bytes[i], 1, NULL) == ANNEAL_OK);
        }
        must(an_reply_finish(reply, NULL) == ANNEAL_OK);
        an_reply_view view = an_reply_read(reply);
        check(&view, grammar, &state);
        an_reply_free(reply);
        an_trail_free(&trail);
    }
    an_request_grammar_free(&asked);
    return whole;
}
