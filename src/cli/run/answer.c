#include "cli/run/answer.h"

#include <unistd.h>

#include "cli/core/output.h"
#include "cli/run/interrupt.h"
#include "service/core/reports.h"

/* ---- As it comes: the answer on standard output, the reasoning on standard error ---- */

typedef struct {
    bool quiet;
    bool text_open, reasoning_open; /* the last line has no newline yet */
} printer;

static void end_line(FILE *to, bool *open) {
    if (*open) an_cli_write(to, "\n", 1);
    *open = false;
}

static void print_reasoning(printer *out, const char *text, size_t length) {
    bool dim = isatty(STDERR_FILENO) && !getenv("NO_COLOR");
    if (dim) (void)fputs("\033[2m", stderr);
    an_cli_write(stderr, text, length);
    if (dim) (void)fputs("\033[0m", stderr);
    out->reasoning_open = text[length - 1] != '\n';
}

static bool on_piece(const anneal_piece *piece, void *user) {
    printer *out = user;
    if (!out->quiet && piece->reasoning_length) print_reasoning(out, piece->reasoning, piece->reasoning_length);
    if (!out->quiet && piece->text_length) {
        end_line(stderr, &out->reasoning_open);
        an_cli_write(stdout, piece->text, piece->text_length);
        out->text_open = piece->text[piece->text_length - 1] != '\n';
    }
    /* A Ctrl-C just before the request began had nothing to cancel, so it is obeyed here. */
    return !an_interrupt_seen() && !ferror(stdout);
}

static void print_notes(const anneal_request *request, const anneal_result *result) {
    for (size_t i = 0; i < result->fallback_count; i++)
        an_cli_say("ran on %s, passing over %s: %s", result->backend, result->fallbacks[i].from,
                   result->fallbacks[i].reason);
    if (result->finish == ANNEAL_FINISH_CANCELLED) an_cli_say("the reply was cancelled");
    if (result->finish != ANNEAL_FINISH_LENGTH) return;
    bool budget = request->max_tokens && result->completion_tokens >= request->max_tokens;
    an_cli_say("the reply ended by length after %d tokens: %s", result->completion_tokens,
               budget ? "--max-tokens was reached" : "the context is full");
}

/* ---- As JSON ---- */

static json_t *logprob_json(anneal_logprob entry, json_t *top) {
    /* JSON has no infinity. */
    json_t *value = isfinite(entry.logprob) ? json_real(entry.logprob) : json_null();
    return json_pack("{s:i, s:o, s:o*}", "id", entry.id, "logprob", value, "top", top);
}

static json_t *logprobs_json(const anneal_result *result) {
    json_t *all = json_array();
    for (size_t token = 0; token < result->token_count; token++) {
        const anneal_logprob *entries = result->logprobs + token * result->logprobs_per_token;
        json_t *top = json_array();
        for (size_t i = 1; i < result->logprobs_per_token; i++) top = an_json_push(top, logprob_json(entries[i], NULL));
        all = an_json_push(all, top ? logprob_json(entries[0], top) : NULL);
    }
    return all;
}

static json_t *ids_json(const int32_t *ids, size_t count) {
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++) array = an_json_push(array, json_integer(ids[i]));
    return array;
}

static json_t *result_json(const anneal_result *result, bool with_logprobs, double load_s) {
    json_t *logprobs = with_logprobs ? logprobs_json(result) : NULL;
    if (with_logprobs && !logprobs) return NULL;
    json_t *usage = json_pack("{s:i, s:i, s:i, s:i, s:i}", "prompt_tokens", result->prompt_tokens, "cached_tokens",
                              result->cached_tokens, "completion_tokens", result->completion_tokens, "drafted_tokens",
                              result->drafted_tokens, "accepted_tokens", result->accepted_tokens);
    json_t *all = json_pack("{s:s%, s:s%, s:o, s:s, s:o*, s:o}", "text", result->text, result->text_length, "reasoning",
                            result->reasoning, result->reasoning_length, "token_ids",
                            ids_json(result->tokens, result->token_count), "finish_reason",
                            anneal_finish_name(result->finish), "logprobs", logprobs, "usage", usage);
    return an_report_add_origin(all, result, load_s);
}

an_code an_answer_show(anneal_model *model, const anneal_request *request, const an_answer_options *options,
                       an_error *error) {
    printer out = {.quiet = options->json};
    anneal_result *result;
    AN_TRY(an_interrupt_watch(model, error));
    an_code code = options->converse ? anneal_chat(model, request, on_piece, &out, &result, error)
                                     : anneal_generate(model, request, on_piece, &out, &result, error);
    an_interrupt_stop();
    end_line(stderr, &out.reasoning_open);
    end_line(stdout, &out.text_open);
    if (code != ANNEAL_OK) return code;
    print_notes(request, result);
    if (options->json) code = an_cli_print_json(result_json(result, request->logprobs >= 0, options->load_s), error);
    anneal_result_free(result);
    return code;
}
