/* prefix_cache.c: time to the first token behind a long system prompt, cold and then with another question after it.
 *
 * usage: prefix_cache FOLDER THREADS SYSTEM_TOKENS ROUNDS     Prints a line of JSON for each round. */
#include "base/clock.h"
#include "base/memory.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct {
    double seconds;
    int prompt_tokens, cached_tokens;
} first_token;

static an_code write_system_prompt(anneal_model *model, size_t tokens, an_buffer *text, an_error *error) {
    for (size_t count = 0, shelf = 1; count < tokens; shelf++) {
        an_buffer_printf(text, "Shelf %zu holds %zu boxes. ", shelf, shelf * 7 % 31 + 2);
        if (text->failed) return an_no_memory(error);
        int32_t *ids;
        AN_TRY(anneal_tokenize_text(model, text->data, text->length, &ids, &count, error));
        anneal_free(ids);
    }
    return ANNEAL_OK;
}

/* The whole call is timed, so the template and the tokenizer count too. */
static an_code ask(anneal_model *model, const char *system, const char *question, first_token *out, an_error *error) {
    const anneal_message messages[] = {{"system", system}, {"user", question}};
    anneal_request request = anneal_request_defaults();
    request.messages = messages;
    request.message_count = AN_COUNT(messages);
    request.max_tokens = 1;
    request.temperature = 0;

    anneal_result *result;
    double began = an_now();
    AN_TRY(anneal_generate(model, &request, NULL, NULL, &result, error));
    *out = (first_token){an_now() - began, result->prompt_tokens, result->cached_tokens};
    anneal_result_free(result);
    return ANNEAL_OK;
}

static an_code measure(anneal_model *model, char **arguments, an_buffer *system, an_error *error) {
    anneal_load_options options = anneal_load_defaults();
    options.threads = atoi(arguments[1]);
    AN_TRY(anneal_load(model, arguments[0], &options, error));
    AN_TRY(write_system_prompt(model, (size_t)atoi(arguments[2]), system, error));
    for (int rounds = atoi(arguments[3]); rounds > 0; rounds--) {
        first_token cold, warm;
        anneal_reset(model);
        AN_TRY(ask(model, system->data, "Which shelf holds the most boxes?", &cold, error));
        AN_TRY(ask(model, system->data, "How many boxes are on the third shelf?", &warm, error));
        printf("{\"cold_s\": %f, \"warm_s\": %f, \"prompt_tokens\": %d, \"cached_tokens\": %d}\n", cold.seconds,
               warm.seconds, warm.prompt_tokens, warm.cached_tokens);
    }
    return ANNEAL_OK;
}

int main(int count, char **arguments) {
    if (count != 5) {
        fputs("usage: prefix_cache FOLDER THREADS SYSTEM_TOKENS ROUNDS\n", stderr);
        return 2;
    }
    an_error error;
    an_buffer system = {0};
    anneal_model *model = anneal_model_new();
    an_code code = model ? measure(model, arguments + 1, &system, &error) : an_no_memory(&error);
    if (code != ANNEAL_OK) fprintf(stderr, "prefix_cache: %s\n", error.message);
    an_buffer_free(&system);
    anneal_model_free(model);
    return code != ANNEAL_OK;
}
