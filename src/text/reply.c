/* reply.c: four stages, each of which takes one byte at a time, so that token boundaries cannot matter.
 *
 *   bytes -> whole characters -> reasoning or answer -> text or tool calls -> stop strings
 *
 * Text that is held back is always the start of a tag or of a stop string, so a count is enough to remember it. */
#include "text/reply.h"

#include <stdlib.h>
#include <string.h>

#include "base/utf8.h"

static const char open_tag[] = "<think>", close_tag[] = "</think>", replacement[] = "\xEF\xBF\xBD";

/* A Knuth-Morris-Pratt matcher. */
typedef struct {
    const char *text;
    size_t *fallback; /* [n]: the longest proper prefix that is also a suffix of the first n bytes */
    size_t length, matched;
} stop_string;

typedef enum { MAY_OPEN, REASONING, JUST_CLOSED, ANSWER, ONLY_TEXT, CALLS, STOPPED } reply_phase;

struct an_reply {
    an_buffer text, reasoning;
    unsigned char partial[4]; /* the start of a character */
    size_t partial_length;
    reply_phase phase;
    size_t tag_matched;
    size_t newlines; /* held back, and dropped if a tag comes next */
    an_tool_reader tools;
    an_arena arena;
    stop_string *stops;
    size_t stop_count;
    const char *held; /* the stop string that the answer has got furthest into */
    size_t held_length;
    const char *stopped;
};

/* ---- Stop strings ---- */

static size_t next_match(const stop_string *stop, size_t matched, char byte) {
    while (matched && stop->text[matched] != byte) matched = stop->fallback[matched];
    return matched + (stop->text[matched] == byte);
}

static an_code prepare_stops(an_reply *reply, const an_reply_options *options, an_error *error) {
    if (!options->stop_count) return ANNEAL_OK;
    if (!options->stop) return an_fail(error, ANNEAL_INVALID, "stop_count is set, but stop is NULL");
    if (options->stop_count > AN_REPLY_MAX_STOPS)
        return an_fail(error, ANNEAL_LIMIT, "%zu stop strings; the limit is %d", options->stop_count,
                       AN_REPLY_MAX_STOPS);
    reply->stops = an_arena_alloc(&reply->arena, options->stop_count * sizeof *reply->stops);
    if (!reply->stops) return an_no_memory(error);
    for (size_t i = 0; i < options->stop_count; i++) {
        const char *text = options->stop[i];
        if (!text || !*text) return an_fail(error, ANNEAL_INVALID, "stop string %zu is empty", i + 1);
        if (!an_is_utf8(text, strlen(text)))
            return an_fail(error, ANNEAL_INVALID, "stop string %zu is not UTF-8", i + 1);
        stop_string *stop = &reply->stops[reply->stop_count++];
        stop->length = strlen(text);
        stop->text = an_arena_copy(&reply->arena, text, stop->length);
        stop->fallback = an_arena_alloc(&reply->arena, (stop->length + 1) * sizeof *stop->fallback);
        if (!stop->text || !stop->fallback) return an_no_memory(error);
        for (size_t n = 1; n < stop->length; n++) stop->fallback[n + 1] = next_match(stop, stop->fallback[n], text[n]);
    }
    return ANNEAL_OK;
}

/* The first stop string to be completed wins, and of several that end together, the longest. */
static void add_to_answer(an_reply *reply, char byte) {
    if (reply->phase == STOPPED) return;
    const char *furthest = NULL;
    size_t pending = 0, complete = 0;
    for (size_t i = 0; i < reply->stop_count; i++) {
        stop_string *stop = &reply->stops[i];
        stop->matched = next_match(stop, stop->matched, byte);
        if (stop->matched == stop->length && stop->length > complete) {
            complete = stop->length;
            reply->stopped = stop->text;
        }
        if (stop->matched > pending) {
            pending = stop->matched;
            furthest = stop->text;
        }
    }
    size_t certain = reply->held_length + 1 - (complete ? complete : pending);
    an_buffer_add(&reply->text, reply->held, an_min(certain, reply->held_length));
    if (certain > reply->held_length) an_buffer_add(&reply->text, &byte, 1);
    reply->held = furthest;
    reply->held_length = complete ? 0 : pending;
    if (complete) reply->phase = STOPPED;
}

static void release_held(an_reply *reply) {
    an_buffer_add(&reply->text, reply->held, reply->held_length);
    reply->held_length = 0;
    for (size_t i = 0; i < reply->stop_count; i++) reply->stops[i].matched = 0;
}

/* ---- Tool calls ---- */

static void release_opener(an_reply *reply) {
    for (; reply->newlines; reply->newlines--) add_to_answer(reply, '\n');
    for (size_t i = 0; i < reply->tag_matched; i++) add_to_answer(reply, reply->tools.format->opener[i]);
    reply->tag_matched = 0;
}

static void look_for_call(an_reply *reply, char byte) {
    const an_tool_format *format = reply->tools.format;
    bool only_first = !format || !format->again;
    if (!format || (byte != format->opener[reply->tag_matched] && (only_first || reply->tag_matched))) {
        if (only_first) reply->phase = ONLY_TEXT;
        if (format) release_opener(reply);
    }
    if (reply->phase != ANSWER) {
        add_to_answer(reply, byte);
    } else if (byte == '\n') {
        reply->newlines++;
    } else if (byte != format->opener[reply->tag_matched]) {
        release_opener(reply);
        add_to_answer(reply, byte);
    } else if (!format->opener[++reply->tag_matched]) {
        release_held(reply);
        reply->phase = CALLS;
    }
}

/* ---- The think block ---- */

static void route(an_reply *reply, char byte);

static void give_up_opening(an_reply *reply) {
    size_t newlines = reply->newlines, matched = reply->tag_matched;
    reply->phase = ANSWER;
    reply->newlines = reply->tag_matched = 0;
    while (newlines--) route(reply, '\n');
    for (size_t i = 0; i < matched; i++) route(reply, open_tag[i]);
}

static void release_reasoning(an_reply *reply) {
    for (; reply->newlines; reply->newlines--) an_buffer_add(&reply->reasoning, "\n", 1);
    an_buffer_add(&reply->reasoning, close_tag, reply->tag_matched);
    reply->tag_matched = 0;
}

static void add_to_reasoning(an_reply *reply, char byte) {
    if (reply->tag_matched && byte != close_tag[reply->tag_matched]) release_reasoning(reply);
    if (byte == close_tag[reply->tag_matched]) {
        if (close_tag[++reply->tag_matched]) return;
        reply->phase = JUST_CLOSED;
        reply->newlines = reply->tag_matched = 0;
    } else if (byte == '\n') {
        if (reply->reasoning.length) reply->newlines++;
    } else {
        release_reasoning(reply);
        an_buffer_add(&reply->reasoning, &byte, 1);
    }
}

static void route(an_reply *reply, char byte) {
    if (reply->phase == MAY_OPEN && !reply->tag_matched && byte == '\n') {
        reply->newlines++;
        return;
    }
    if (reply->phase == MAY_OPEN && byte != open_tag[reply->tag_matched]) give_up_opening(reply);
    if (reply->phase == JUST_CLOSED && byte != '\n') reply->phase = ANSWER;
    if (reply->phase == ANSWER) {
        look_for_call(reply, byte);
    } else if (reply->phase == ONLY_TEXT) {
        add_to_answer(reply, byte);
    } else if (reply->phase == CALLS) {
        an_tool_reader_add(&reply->tools, byte);
    } else if (reply->phase == REASONING) {
        add_to_reasoning(reply, byte);
    } else if (reply->phase == MAY_OPEN && !open_tag[++reply->tag_matched]) {
        reply->phase = REASONING;
        reply->newlines = reply->tag_matched = 0;
    }
}

/* ---- Whole characters ---- */

/* 0 for a byte that begins no character. */
static size_t character_length(unsigned char lead) {
    if (lead < 0x80) return 1;
    if (lead < 0xC2 || lead > 0xF4) return 0;
    if (lead < 0xE0) return 2;
    return lead < 0xF0 ? 3 : 4;
}

/* The second byte's range rules out overlong forms, surrogates and points past U+10FFFF. */
static bool continues_character(const an_reply *reply, unsigned char byte) {
    if (byte < 0x80 || byte > 0xBF) return false;
    if (reply->partial_length > 1) return true;
    switch (reply->partial[0]) {
    case 0xE0: return byte >= 0xA0;
    case 0xED: return byte <= 0x9F;
    case 0xF0: return byte >= 0x90;
    case 0xF4: return byte <= 0x8F;
    default: return true;
    }
}

static void end_character(an_reply *reply, const char *bytes, size_t length) {
    for (size_t i = 0; i < length; i++) route(reply, bytes[i]);
    reply->partial_length = 0;
}

static void replace_character(an_reply *reply) { end_character(reply, replacement, sizeof replacement - 1); }

static void add_byte(an_reply *reply, unsigned char byte) {
    if (reply->partial_length && !continues_character(reply, byte)) replace_character(reply);
    reply->partial[reply->partial_length++] = byte;
    size_t needed = character_length(reply->partial[0]);
    if (!needed)
        replace_character(reply);
    else if (reply->partial_length == needed)
        end_character(reply, (const char *)reply->partial, needed);
}

/* ---- Interface ---- */

an_code an_reply_new(const an_reply_options *options, an_reply **out, an_error *error) {
    *out = NULL;
    an_reply *reply = calloc(1, sizeof *reply);
    if (!reply) return an_no_memory(error);
    reply->phase = options->reasoning ? MAY_OPEN : ANSWER;
    if (options->in_reasoning) reply->phase = REASONING;
    reply->tools.format = options->tools;
    an_code code = prepare_stops(reply, options, error);
    if (code == ANNEAL_OK)
        *out = reply;
    else
        an_reply_free(reply);
    return code;
}

void an_reply_free(an_reply *reply) {
    if (!reply) return;
    an_buffer_free(&reply->text);
    an_buffer_free(&reply->reasoning);
    an_tool_reader_free(&reply->tools);
    an_arena_free(&reply->arena);
    free(reply);
}

static an_code check_buffers(const an_reply *reply, an_error *error) {
    return reply->text.failed || reply->reasoning.failed || reply->tools.failed ? an_no_memory(error) : ANNEAL_OK;
}

an_code an_reply_add(an_reply *reply, const char *bytes, size_t length, an_error *error) {
    for (size_t i = 0; i < length; i++) add_byte(reply, (unsigned char)bytes[i]);
    return check_buffers(reply, error);
}

an_code an_reply_finish(an_reply *reply, an_error *error) {
    if (reply->partial_length) replace_character(reply);
    if (reply->phase == MAY_OPEN) give_up_opening(reply);
    if (reply->phase == REASONING) release_reasoning(reply);
    if (reply->phase == ANSWER && reply->tools.format) release_opener(reply);
    release_held(reply);
    return check_buffers(reply, error);
}

an_reply_view an_reply_read(const an_reply *reply) {
    return (an_reply_view){
        .text = reply->text.data ? reply->text.data : "",
        .reasoning = reply->reasoning.data ? reply->reasoning.data : "",
        .text_length = reply->text.length,
        .reasoning_length = reply->reasoning.length,
        .calls = reply->tools.calls,
        .call_count = reply->tools.count,
        .stopped = reply->stopped,
        .thinking = reply->phase == REASONING,
    };
}
