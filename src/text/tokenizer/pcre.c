/* pcre.c: PCRE2's own limit counts the backtracking of one search, and not the bytes that it passes. That does not stop
 * a pattern such as \s+$ from taking quadratic time over many searches. So PCRE2 calls back before each item of the
 * pattern, and all the searches of one text share a budget that is linear in its length.
 *
 * The JIT compiler is not used, since an app with Apple's hardened runtime may not make executable memory. */
#include "text/tokenizer/pcre.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <inttypes.h>
#include <pcre2.h>
#include <stdlib.h>

#include "text/tokenizer/oniguruma.h"

/* GPT-4o's pattern takes about 3 steps for a byte of English. */
enum { STEPS_FOR_ANY_TEXT = 1 << 24, STEPS_PER_BYTE = 256, MOST_HEAP_KIB = 64 << 10 };

struct an_pcre {
    pcre2_general_context *memory;
    pcre2_code *code;
};

/* PCRE2 allocates through these, so that the tests which make allocations fail reach it too. */
static void *allocate(size_t size, void *user) {
    (void)user;
    return malloc(size);
}

static void release(void *block, void *user) {
    (void)user;
    free(block);
}

static an_code fail_with(int status, an_code code, const char *context, an_error *error) {
    if (status == PCRE2_ERROR_NOMEMORY || status == PCRE2_ERROR_HEAP_FAILED) return an_no_memory(error);
    PCRE2_UCHAR reason[160] = "";
    (void)pcre2_get_error_message(status, reason, sizeof reason);
    return an_fail(error, code, "%s: %s", context, (const char *)reason);
}

static an_code compile(an_pcre *pattern, const an_buffer *source, an_error *error) {
    /* PCRE2's shortcuts to a match's start read ahead without calling back, so they are turned off. */
    const uint32_t options = PCRE2_UTF | PCRE2_MULTILINE | PCRE2_AUTO_CALLOUT | PCRE2_NO_START_OPTIMIZE;
    pattern->memory = pcre2_general_context_create(allocate, release, NULL);
    pcre2_compile_context *context = pattern->memory ? pcre2_compile_context_create(pattern->memory) : NULL;
    if (!context) return an_no_memory(error);
    pcre2_set_newline(context, PCRE2_NEWLINE_LF);
    int status;
    PCRE2_SIZE offset;
    pattern->code = pcre2_compile((PCRE2_SPTR)source->data, source->length, options, &status, &offset, context);
    pcre2_compile_context_free(context);
    return pattern->code ? ANNEAL_OK : fail_with(status, ANNEAL_UNSUPPORTED, "PCRE2 refuses it", error);
}

an_code an_pcre_new(const char *source, size_t length, bool literal, an_pcre **out, an_error *error) {
    *out = NULL;
    an_pcre *pattern = calloc(1, sizeof *pattern);
    if (!pattern) return an_no_memory(error);
    an_buffer translated = {0};
    an_code code = an_oniguruma_to_pcre(source, length, literal, &translated, error);
    if (code == ANNEAL_OK) code = compile(pattern, &translated, error);
    an_buffer_free(&translated);
    if (code == ANNEAL_OK)
        *out = pattern;
    else
        an_pcre_free(pattern);
    return code;
}

void an_pcre_free(an_pcre *pattern) {
    if (!pattern) return;
    pcre2_code_free(pattern->code);
    pcre2_general_context_free(pattern->memory);
    free(pattern);
}

/* ---- Matching ---- */

an_pcre_matcher an_pcre_matcher_for(size_t text_length) {
    return (an_pcre_matcher){.budget = STEPS_FOR_ANY_TEXT + (uint64_t)STEPS_PER_BYTE * text_length};
}

void an_pcre_matcher_free(an_pcre_matcher *matcher) {
    if (matcher->data) pcre2_match_data_free(matcher->data);
    if (matcher->context) pcre2_match_context_free(matcher->context);
}

static int count_step(pcre2_callout_block *block, void *user) {
    an_pcre_matcher *matcher = user;
    size_t position = block->current_position;
    matcher->spent += 1 + (position > matcher->position ? position - matcher->position : 0);
    matcher->position = position;
    return matcher->spent <= matcher->budget ? 0 : PCRE2_ERROR_CALLOUT;
}

static bool prepare(an_pcre_matcher *matcher, const an_pcre *pattern) {
    matcher->context = pcre2_match_context_create(pattern->memory);
    if (!matcher->context) return false;
    pcre2_set_callout(matcher->context, count_step, matcher);
    pcre2_set_match_limit(matcher->context, UINT32_MAX);
    pcre2_set_depth_limit(matcher->context, UINT32_MAX);
    pcre2_set_heap_limit(matcher->context, MOST_HEAP_KIB);
    matcher->data = pcre2_match_data_create(1, pattern->memory);
    return matcher->data != NULL;
}

an_code an_pcre_find(const an_pcre *pattern, an_pcre_matcher *matcher, const char *text, size_t length, size_t from,
                     an_pcre_match *out, an_error *error) {
    *out = (an_pcre_match){0};
    if (!matcher->context && !prepare(matcher, pattern)) return an_no_memory(error);
    matcher->position = from;
    int status =
        pcre2_match(pattern->code, (PCRE2_SPTR)text, length, from, PCRE2_NO_UTF_CHECK, matcher->data, matcher->context);
    if (status == PCRE2_ERROR_NOMATCH) return ANNEAL_OK;
    if (status == PCRE2_ERROR_CALLOUT)
        return an_fail(error, ANNEAL_LIMIT,
                       "the tokenizer's pattern backtracks too much on this text: it needs more than %" PRIu64 " steps",
                       matcher->budget);
    if (status < 0) return fail_with(status, ANNEAL_LIMIT, "the tokenizer's pattern cannot match this text", error);
    const PCRE2_SIZE *bounds = pcre2_get_ovector_pointer(matcher->data);
    *out = (an_pcre_match){.found = true, .start = bounds[0], .end = bounds[1]};
    return ANNEAL_OK;
}
