/* logits.c: every logit at the positions that llama-perplexity scores, for divergence.py.
 *
 * usage: logits FOLDER exact|int8|int4 THREADS LENGTH TOKENS_FILE OUTPUT_FILE
 *
 * The tokens are int32, in chunks of LENGTH that each start from an empty context. For a chunk's positions from
 * LENGTH / 2 to LENGTH - 2, the output has one float for each id. The public API gives at most 20 log-probabilities a
 * token, so this drives the backend itself. */
#include "backend/gate.h"
#include "backend/registry.h"
#include "model/folder.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_LENGTH = 4096, STEP_TOKENS = 32 };

typedef struct {
    an_problems problems;
    an_folder *folder;
    an_program *program;
    const an_backend *backend;
    an_exec *exec;
    an_page *pages[MAX_LENGTH];
    int32_t page_count, vocabulary, length;
    FILE *input, *output;
} scorer;

static an_code load(scorer *s, const char *folder, const an_compile_options *options, an_error *error) {
    s->folder = an_folder_open(folder, false, &s->problems);
    AN_TRY(an_problems_result(&s->problems, error));
    AN_TRY(an_folder_build(s->folder, &s->program, error));
    AN_TRY(an_backend_find("cpu", &s->backend, error));
    AN_TRY(an_gate_compile(s->program->funcs, s->backend, options, &s->exec, error));
    an_exec_info info = s->backend->describe(s->exec);
    s->vocabulary = info.vocabulary;
    for (; s->page_count * info.state.page_tokens < s->length; s->page_count++)
        AN_TRY(s->backend->page_new(s->exec, AN_STATE_PAGED, &s->pages[s->page_count], error));
    return ANNEAL_OK;
}

static an_code score_chunk(scorer *s, const int32_t *tokens, an_error *error) {
    for (int32_t start = 0; start < s->length - 1; start += STEP_TOKENS) {
        an_span span = {.pages = s->pages,
                        .position = start,
                        .count = (int32_t)an_min(STEP_TOKENS, (size_t)(s->length - 1 - start))};
        an_logits logits[STEP_TOKENS];
        an_step step = {.tokens = tokens + start, .spans = &span, .span_count = 1, .logits = logits};
        for (int32_t row = 0; row < span.count; row++)
            if (start + row >= s->length / 2)
                logits[step.logits_count++] = (an_logits){.row = row, .limit = s->vocabulary};
        AN_TRY(s->backend->step(s->exec, &step, error));
        for (size_t i = 0; i < step.logits_count; i++)
            if (fwrite(logits[i].values, sizeof(float), logits[i].count, s->output) != logits[i].count)
                return an_fail_errno(error, errno, "writing the logits");
    }
    return ANNEAL_OK;
}

static an_code score(scorer *s, char **arguments, an_error *error) {
    static const char *const weight_names[] = {"exact", "int8", "int4"};
    size_t weights = 0;
    while (weights < AN_COUNT(weight_names) && strcmp(arguments[1], weight_names[weights]) != 0) weights++;
    if (weights == AN_COUNT(weight_names)) return an_fail(error, ANNEAL_INVALID, "unknown weights %s", arguments[1]);
    s->length = atoi(arguments[3]);
    if (s->length < 4 || s->length > MAX_LENGTH)
        return an_fail(error, ANNEAL_INVALID, "LENGTH is %s, expected 4 to %d", arguments[3], MAX_LENGTH);

    s->input = fopen(arguments[4], "rb");
    if (!s->input) return an_fail_errno(error, errno, arguments[4]);
    s->output = fopen(arguments[5], "wb");
    if (!s->output) return an_fail_errno(error, errno, arguments[5]);
    const an_compile_options options = {
        .weights = (anneal_weights)weights,
        .threads = atoi(arguments[2]),
        .max_tokens = STEP_TOKENS,
        .max_rows = STEP_TOKENS,
        .max_context = s->length,
    };
    AN_TRY(load(s, arguments[0], &options, error));

    int32_t tokens[MAX_LENGTH];
    while (fread(tokens, sizeof *tokens * (size_t)s->length, 1, s->input) == 1) AN_TRY(score_chunk(s, tokens, error));
    return fflush(s->output) == 0 ? ANNEAL_OK : an_fail_errno(error, errno, arguments[5]);
}

static void release(scorer *s) {
    for (int32_t i = 0; i < s->page_count; i++) s->backend->page_free(s->exec, AN_STATE_PAGED, s->pages[i]);
    if (s->exec) s->backend->destroy(s->exec);
    an_program_free(s->program);
    an_folder_free(s->folder);
    an_problems_free(&s->problems);
    if (s->input) fclose(s->input);
    if (s->output) fclose(s->output);
}

int main(int count, char **arguments) {
    if (count != 7) {
        fputs("usage: logits FOLDER exact|int8|int4 THREADS LENGTH TOKENS_FILE OUTPUT_FILE\n", stderr);
        return 2;
    }
    scorer s = {0};
    an_error error;
    an_code code = score(&s, arguments + 1, &error);
    if (code != ANNEAL_OK) fprintf(stderr, "logits: %s\n", error.message);
    release(&s);
    return code != ANNEAL_OK;
}
