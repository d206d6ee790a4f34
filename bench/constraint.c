/* constraint.c: what a JSON Schema costs. Random weights write nothing like a real reply, so the constraint's own time
 * is taken along a given document; whole tokens are timed on what the model writes.
 *
 * usage: constraint FOLDER THREADS SCHEMA DOCUMENT     Prints a line of JSON: seconds to be ready, and for a token. */
#include <stdio.h>
#include <stdlib.h>

#include "api/model.h"
#include "base/clock.h"
#include "text/constraint/grammar_request.h"

typedef struct {
    double ready_s, token_s;
} timing;

static an_code generate(anneal_model *model, const char *schema, timing *out, an_error *error) {
    anneal_request request = anneal_request_defaults();
    request.messages = &(anneal_message){"user", "Answer in JSON."};
    request.message_count = 1;
    request.max_tokens = 48;
    request.temperature = 0;
    request.json_schema = schema;
    anneal_stream *stream;
    anneal_result *result;
    double began = an_now();
    AN_TRY(anneal_stream_open(model, &request, &stream, error));
    out->ready_s = an_now() - began;
    while (anneal_stream_next(stream)) continue;
    AN_TRY(anneal_stream_close(stream, &result, error));
    out->token_s = result->decode_s / (result->completion_tokens - 1);
    anneal_result_free(result);
    return ANNEAL_OK;
}

/* All that the engine asks of the constraint for each token. */
static an_code follow(an_constraint *constraint, const an_tokens *tokens, double *token_s, an_error *error) {
    double began = an_now();
    for (size_t i = 0; i < tokens->count; i++) {
        int32_t draft[AN_MAX_DRAFT];
        AN_TRY(an_constraint_forced(constraint, AN_MAX_DRAFT, draft, &(size_t){0}, NULL, error));
        AN_TRY(an_constraint_prepare(constraint, NULL, &(size_t){0}, NULL, error));
        if (!an_bitset_has(an_constraint_allowed(constraint, 0), tokens->ids[i]))
            return an_fail(error, ANNEAL_INVALID, "the schema refuses token %zu of the document", i);
        AN_TRY(an_constraint_accept(constraint, tokens->ids[i], error));
    }
    *token_s = (an_now() - began) / (double)tokens->count;
    return ANNEAL_OK;
}

static an_code replay(an_loaded_model *loaded, const char *schema, const char *document, double *token_s,
                      an_error *error) {
    an_constraint_options options = {.tokenizer = loaded->folder->tokenizer};
    an_request_grammar grammar = {0};
    an_constraint *constraint = NULL;
    an_tokens tokens = {0};
    an_code code = an_loaded_tree(loaded, &options.tree, error);
    if (code == ANNEAL_OK)
        code = an_tokenizer_encode(options.tokenizer, document, strlen(document), NULL, &tokens, error);
    if (code == ANNEAL_OK) code = an_grammar_read(&grammar, schema, false, NULL, NULL, error);
    if (code == ANNEAL_OK) code = an_constraint_new(&grammar.grammar, &options, &constraint, error);
    if (code == ANNEAL_OK) code = follow(constraint, &tokens, token_s, error);
    an_constraint_free(constraint);
    an_request_grammar_free(&grammar);
    free(tokens.ids);
    return code;
}

static an_code measure(anneal_model *model, char **arguments, an_error *error) {
    anneal_load_options options = anneal_load_defaults();
    options.threads = atoi(arguments[1]);
    options.no_draft = true;
    AN_TRY(anneal_load(model, arguments[0], &options, error));
    timing first, plain, held;
    double constraint_s = 0;
    AN_TRY(generate(model, arguments[2], &first, error));
    AN_TRY(generate(model, NULL, &plain, error));
    AN_TRY(generate(model, arguments[2], &held, error));
    AN_TRY(replay(model->loaded, arguments[2], arguments[3], &constraint_s, error));
    printf("{\"first_ready_s\": %f, \"ready_s\": %f, \"plain_s\": %f, \"held_s\": %f, \"constraint_s\": %f}\n",
           first.ready_s, held.ready_s, plain.token_s, held.token_s, constraint_s);
    return ANNEAL_OK;
}

int main(int count, char **arguments) {
    if (count != 5) {
        fputs("usage: constraint FOLDER THREADS SCHEMA DOCUMENT\n", stderr);
        return 2;
    }
    an_error error;
    anneal_model *model = anneal_model_new();
    an_code code = model ? measure(model, arguments + 1, &error) : an_no_memory(&error);
    if (code != ANNEAL_OK) fprintf(stderr, "constraint: %s\n", error.message);
    anneal_model_free(model);
    return code != ANNEAL_OK;
}
