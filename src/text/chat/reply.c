/* reply.c: four stages, each of which takes one byte at a time, so that token boundaries cannot matter.
 *
 *   bytes -> whole characters -> reasoning or answer -> text or tool calls -> stop strings */
#include "text/chat/reply.h"

#include <stdlib.h>

#include "text/tokenizer/silent.h"

static const char open_tag[] = "<think>", close_tag[] = "</think>", replacement[] = "\xEF\xBF\xBD";

typedef enum { MAY_OPEN, REASONING, JUST_CLOSED, ANSWER_START, ANSWER } reply_phase;

struct an_reply {
    an_buffer text, reasoning;
    unsigned char partial[4]; /* the start of a character */
    size_t partial_length;
    reply_phase phase;
    size_t tag_matched; /* of a think tag, held back */
    size_t newlines;    /* held back, and dropped if a tag or a call comes next */
    an_stopper stopper;
    const char *ended_by; /* a stop string that was met outside the answer, or NULL */
    bool failed;

    an_toolset tools;
    an_calling call;
    an_buffer attempt; /* the bytes of calls that are not yet sure */
    an_tool_call *calls;
    size_t call_count, call_capacity;
};

/* ---- Text ---- */

static void release_newlines(an_reply *reply) {
    for (; reply->newlines; reply->newlines--) an_stopper_add(&reply->stopper, '\n', &reply->text);
}

static void add_to_answer(an_reply *reply, char byte) {
    if (byte == '\n' && reply->tools.format) {
        reply->newlines++;
        return;
    }
    release_newlines(reply);
    an_stopper_add(&reply->stopper, byte, &reply->text);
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

static void add_text(an_reply *reply, char byte) {
    if (reply->phase == REASONING)
        add_to_reasoning(reply, byte);
    else
        add_to_answer(reply, byte);
}

/* ---- Tool calls ---- */

static void forget_calls(an_reply *reply) {
    for (; reply->call_count; reply->call_count--) an_buffer_free(&reply->calls[reply->call_count - 1].arguments);
}

/* What looked like a call was text. */
static void give_up_call(an_reply *reply) {
    forget_calls(reply);
    reply->call = (an_calling){0};
    for (size_t i = 0; i < reply->attempt.length; i++) add_text(reply, reply->attempt.data[i]);
    reply->attempt.length = 0;
}

/* The text before the calls has ended. */
static void confirm_call(an_reply *reply) {
    if (reply->tag_matched) release_reasoning(reply);
    reply->call.sure = true;
    reply->newlines = reply->attempt.length = 0;
    an_stopper_release(&reply->stopper, &reply->text);
}

static void add_call(an_reply *reply) {
    reply->failed |= !an_reserve(&reply->calls, &reply->call_capacity, reply->call_count + 1, sizeof *reply->calls);
    if (!reply->failed)
        reply->calls[reply->call_count++] = (an_tool_call){.name = reply->tools.tools[reply->call.first].name};
}

static void add_to_arguments(an_reply *reply, char byte) {
    if (reply->failed) return;
    an_tool_call *call = &reply->calls[reply->call_count - 1];
    an_buffer_add(&call->arguments, &byte, 1);
    call->complete = reply->call.part != AN_CALL_ARGUMENTS;
    reply->failed = call->arguments.failed;
}

/* A call has taken the byte, in the part `before`. */
static void note_call(an_reply *reply, an_calling_part before, bool was_sure, char byte) {
    if (before == AN_CALL_NAME && reply->call.part != AN_CALL_NAME) add_call(reply);
    if (before == AN_CALL_ARGUMENTS || reply->call.part == AN_CALL_ARGUMENTS) add_to_arguments(reply, byte);
    if (!reply->call.sure)
        an_buffer_add(&reply->attempt, &byte, 1);
    else if (!was_sure)
        confirm_call(reply);
}

static void look_for_call(an_reply *reply, an_calling_place place, char byte) {
    an_calling before = reply->call;
    if (before.part != AN_CALL_NONE && an_calling_step(&reply->tools, &reply->call, (uint8_t)byte)) {
        note_call(reply, before.part, before.sure, byte);
    } else if (before.sure) {
        reply->call = before; /* the constraint lets no such byte through */
    } else {
        give_up_call(reply);
        if (an_calling_begin(&reply->tools, &reply->call, place, (uint8_t)byte))
            note_call(reply, AN_CALL_NONE, false, byte);
        else
            add_text(reply, byte);
    }
}

/* ---- The think block ---- */

static void route(an_reply *reply, char byte);

static void give_up_opening(an_reply *reply) {
    size_t newlines = reply->newlines, matched = reply->tag_matched;
    reply->phase = ANSWER_START;
    reply->newlines = reply->tag_matched = 0;
    while (newlines--) route(reply, '\n');
    for (size_t i = 0; i < matched; i++) route(reply, open_tag[i]);
}

static void route(an_reply *reply, char byte) {
    if (reply->stopper.stopped) return;
    if (reply->phase == MAY_OPEN && !reply->tag_matched && byte == '\n') {
        reply->newlines++;
        return;
    }
    if (reply->phase == MAY_OPEN && byte != open_tag[reply->tag_matched]) give_up_opening(reply);
    if (reply->phase == ANSWER) {
        look_for_call(reply, AN_IN_TEXT, byte);
    } else if (reply->phase == REASONING) {
        look_for_call(reply, AN_IN_THOUGHT, byte);
    } else if (reply->phase == MAY_OPEN) {
        if (open_tag[++reply->tag_matched]) return;
        reply->phase = REASONING;
        reply->newlines = reply->tag_matched = 0;
    } else if (byte != '\n') {
        reply->phase = ANSWER;
        look_for_call(reply, AN_AT_START, byte);
    } else if (reply->phase == ANSWER_START) {
        add_to_answer(reply, byte);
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
    reply->phase = options->reasoning ? MAY_OPEN : ANSWER_START;
    if (options->in_reasoning) reply->phase = REASONING;
    if (options->continues && !options->calls.without_text) reply->phase = ANSWER;
    reply->tools = options->calls;
    an_code code = an_stopper_init(&reply->stopper, options->stops, error);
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
    an_buffer_free(&reply->attempt);
    an_stopper_free(&reply->stopper);
    forget_calls(reply);
    free(reply->calls);
    free(reply);
}

static an_code check_buffers(const an_reply *reply, an_error *error) {
    bool failed = reply->failed || reply->text.failed || reply->reasoning.failed || reply->attempt.failed;
    return failed ? an_no_memory(error) : ANNEAL_OK;
}

an_code an_reply_add(an_reply *reply, const char *bytes, size_t length, an_error *error) {
    for (size_t i = 0; i < length; i++) add_byte(reply, (unsigned char)bytes[i]);
    return check_buffers(reply, error);
}

/* Stop strings are for the answer. But a token that is one by itself is no text, and ends the reply wherever it stands.
 * Otherwise it must leave tags and calls as they are, since the grammar does not see it. */
an_code an_reply_add_token(an_reply *reply, const an_tokenizer *tokenizer, int32_t token, an_error *error) {
    size_t length = 0;
    const char *bytes = an_tokenizer_bytes(tokenizer, token, &length);
    if (!an_token_is_silent(tokenizer, token)) return an_reply_add(reply, bytes, length, error);
    an_stopper *stopper = &reply->stopper;
    if (stopper->stopped || !an_stops_name(stopper->stops, bytes, length)) return ANNEAL_OK;
    if (reply->partial_length) replace_character(reply);
    bool is_settled = reply->phase != MAY_OPEN && reply->phase != REASONING && reply->call.part == AN_CALL_NONE;
    if (is_settled)
        release_newlines(reply);
    else
        reply->ended_by = an_stops_find(stopper->stops, bytes, length);
    if (!reply->ended_by && reply->phase != REASONING) an_stopper_add_special(stopper, bytes, length, &reply->text);
    return check_buffers(reply, error);
}

an_code an_reply_finish(an_reply *reply, an_error *error) {
    if (reply->partial_length) replace_character(reply);
    if (reply->phase == MAY_OPEN) give_up_opening(reply);
    if (!reply->call.sure && reply->call.part == AN_CALL_WHOLE) confirm_call(reply);
    if (!reply->call.sure) give_up_call(reply);
    if (reply->phase == REASONING)
        release_reasoning(reply);
    else
        release_newlines(reply);
    an_stopper_release(&reply->stopper, &reply->text);
    return check_buffers(reply, error);
}

an_reply_view an_reply_read(const an_reply *reply) {
    return (an_reply_view){
        .text = reply->text.data ? reply->text.data : "",
        .reasoning = reply->reasoning.data ? reply->reasoning.data : "",
        .text_length = reply->text.length,
        .reasoning_length = reply->reasoning.length,
        .calls = reply->calls,
        .call_count = reply->call.sure ? reply->call_count : 0,
        .stopped = reply->stopper.stopped ? reply->stopper.stopped : reply->ended_by,
        .thinking = reply->phase == REASONING,
    };
}
