#include "api/rules.h"

#include <stdlib.h>

static an_code constrain(an_loaded_model *loaded, const anneal_request *request, const an_encoded_prompt *prompt,
                         an_reply_rules *rules, an_error *error) {
    an_grammar *g = &rules->grammar.grammar;
    an_sections *sections = &g->sections;
    AN_TRY(an_grammar_read(&rules->grammar, request->json_schema, request->closed_schema, prompt->chat,
                           loaded->abilities.tools, error));
    if (g->may_be_text && !sections->calls.syntax && !(request->max_reasoning_tokens && sections->think))
        return ANNEAL_OK;
    if (request->ignore_eos)
        return an_fail(error, ANNEAL_UNSUPPORTED,
                       "ignore_eos cannot go with a JSON Schema, tools or a bound on reasoning");
    if (g->answer && prompt->continues)
        return an_fail(error, ANNEAL_UNSUPPORTED,
                       "a JSON Schema is for a whole message, so it cannot go with one that is continued: end with a "
                       "user message");
    /* Unasked, a model may think only where the same words could have been text. */
    if (!prompt->think && !prompt->in_reasoning && !g->may_be_text) sections->think = NULL;
    return an_loaded_tree(loaded, &rules->tree, error);
}

an_code an_rules_new(an_loaded_model *loaded, const anneal_request *request, const an_encoded_prompt *prompt,
                     an_meter meter, an_reply_rules **out, an_error *error) {
    an_reply_rules *rules = calloc(1, sizeof *rules);
    *out = rules;
    if (!rules) return an_no_memory(error);
    atomic_init(&rules->references, 1);
    rules->grammar.meter = meter;
    rules->grammar.formats = &loaded->formats;
    an_sections *sections = &rules->grammar.grammar.sections;
    *sections = (an_sections){
        .think = prompt->think_markers, .in_reasoning = prompt->in_reasoning, .continues = prompt->continues};
    AN_TRY(constrain(loaded, request, prompt, rules, error));
    rules->reply = (an_reply_options){.stops = &rules->stops, .sections = *sections};
    return an_stops_read(&rules->stops, request->stop, request->stop_count, error);
}

an_reply_rules *an_rules_share(an_reply_rules *rules) {
    atomic_fetch_add(&rules->references, 1);
    return rules;
}

void an_rules_release(an_reply_rules *rules) {
    if (!rules || atomic_fetch_sub(&rules->references, 1) != 1) return;
    an_stops_free(&rules->stops);
    an_request_grammar_free(&rules->grammar);
    free(rules);
}

size_t an_rules_bytes(const an_reply_rules *rules) {
    return rules->stops.arena.bytes + an_request_grammar_bytes(&rules->grammar);
}
