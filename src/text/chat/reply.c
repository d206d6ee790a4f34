/* reply.c: three stages, each of which takes one byte at a time, so that token boundaries cannot matter.
 *
 *   bytes -> whole characters -> reasoning, answer or tool calls -> stop strings */
#include "text/chat/reply.h"

#include <stdlib.h>

#include "base/assert.h"

static const char replacement[] = "\xEF\xBF\xBD";

struct an_reply {
    an_buffer text, reasoning;
    unsigned char partial[4]; /* the start of a character */
    size_t partial_length;

    an_sections sections;
    an_section_state state;
    an_buffer held;     /* the last bytes, which may yet turn out to be a think marker or a call */
    size_t call_length; /* of those, the bytes of calls that are not yet sure */
    size_t newlines;    /* that came before them, and are dropped if a marker or a call comes next */

    an_stopper stopper;
    const char *ended_by; /* a stop string that was met outside the answer, or NULL */
    an_tool_call *calls;
    size_t call_count, call_capacity;
    bool failed;
};

/* ---- Text ---- */

static void write_byte(an_reply *reply, bool is_reasoning, char byte) {
    if (is_reasoning)
        an_buffer_add(&reply->reasoning, &byte, 1);
    else
        an_stopper_add(&reply->stopper, byte, &reply->text);
}

static void release_newlines(an_reply *reply, bool is_reasoning) {
    for (; reply->newlines; reply->newlines--) write_byte(reply, is_reasoning, '\n');
}

static void add_text(an_reply *reply, bool is_reasoning, char byte) {
    if (byte == '\n' && is_reasoning && !reply->reasoning.length) return;
    if (byte == '\n' && (is_reasoning || reply->sections.calls.syntax)) {
        reply->newlines++;
        return;
    }
    release_newlines(reply, is_reasoning);
    write_byte(reply, is_reasoning, byte);
}

/* What is held is text, but for its last `kept` bytes. */
static void release_held(an_reply *reply, bool is_reasoning, size_t kept) {
    an_buffer *held = &reply->held;
    if (held->length <= kept) return;
    size_t count = held->length - kept;
    for (size_t i = 0; i < count; i++) add_text(reply, is_reasoning, held->data[i]);
    memmove(held->data, held->data + count, kept);
    held->length = kept;
}

/* The text has ended at a marker or a call, which is the last `length` bytes that are held. */
static void end_text(an_reply *reply, bool is_reasoning, size_t length) {
    release_held(reply, is_reasoning, length);
    reply->held.length = 0;
    reply->newlines = 0;
}

static bool is_thinking(const an_reply *reply) { return reply->state.section == AN_SECTION_THINKING; }

/* ---- Tool calls ---- */

static void forget_calls(an_reply *reply) {
    for (size_t i = 0; i < reply->call_count; i++) an_buffer_free(&reply->calls[i].arguments);
    reply->call_count = 0;
    reply->call_length = 0;
}

static void confirm_calls(an_reply *reply) {
    end_text(reply, is_thinking(reply), reply->call_length);
    reply->call_length = 0;
    reply->state.call.sure = true;
    an_stopper_release(&reply->stopper, &reply->text);
}

static void add_call(an_reply *reply) {
    if (!an_reserve(&reply->calls, &reply->call_capacity, reply->call_count + 1, sizeof *reply->calls))
        reply->failed = true;
    if (reply->failed) return;
    const an_tool *tool = &reply->sections.calls.tools[reply->state.call.first];
    reply->calls[reply->call_count++] = (an_tool_call){.name = tool->name};
}

static void add_to_arguments(an_reply *reply, const an_tool_json *json) {
    if (reply->failed) return;
    AN_ASSERT(reply->call_count > 0);
    an_tool_call *call = &reply->calls[reply->call_count - 1];
    an_buffer_add(&call->arguments, json->bytes, json->length);
    call->complete = reply->state.call.stage > AN_TOOL_ARGUMENTS;
    reply->failed = call->arguments.failed;
}

/* A call that stood at the stage `before` has taken the last byte that is held. */
static void note_call(an_reply *reply, an_tool_stage before, const an_tool_json *json) {
    if (before == AN_TOOL_HEAD && reply->state.call.stage > AN_TOOL_HEAD) add_call(reply);
    if (json->length) add_to_arguments(reply, json);
    reply->call_length++;
    if (reply->state.call.sure)
        confirm_calls(reply);
    else
        release_held(reply, is_thinking(reply), an_max(reply->call_length, reply->state.matched));
}

/* ---- Sections ---- */

static void route(an_reply *reply, char byte);

/* There is no think block, so all that is held is the start of the answer. */
static void route_again(an_reply *reply) {
    an_buffer held = reply->held;
    reply->held = (an_buffer){.failed = held.failed};
    for (size_t i = 0; i < held.length; i++) route(reply, held.data[i]);
    an_buffer_free(&held);
}

static void route(an_reply *reply, char byte) {
    if (reply->stopper.stopped) return;
    an_tool_stage before = reply->state.call.stage;
    an_section_state next = reply->state;
    an_tool_json json;
    an_byte_role role = an_sections_step(&reply->sections, &next, (uint8_t)byte, &json);
    if (role != AN_BYTE_REFUSED) {
        reply->state = next;
        an_buffer_add(&reply->held, &byte, 1);
    }
    switch (role) {
    case AN_BYTE_TEXT:
        forget_calls(reply);
        release_held(reply, is_thinking(reply), next.matched);
        break;
    case AN_BYTE_NEW_CALL:
        forget_calls(reply);
        note_call(reply, AN_TOOL_NONE, &json);
        break;
    case AN_BYTE_IN_CALL: note_call(reply, before, &json); break;
    case AN_BYTE_NEWLINE:
        if (next.section == AN_SECTION_START) release_held(reply, false, 0);
        if (next.section == AN_SECTION_THOUGHT) reply->held.length = 0;
        break;
    case AN_BYTE_IN_OPENING:
        if (is_thinking(reply)) reply->held.length = 0;
        break;
    case AN_BYTE_CLOSED:
        forget_calls(reply);
        end_text(reply, true, strlen(reply->sections.think->closing));
        break;
    case AN_BYTE_AGAIN: route_again(reply); break;
    case AN_BYTE_REFUSED: break; /* it is dropped: a reply that had to be a call was cut inside the opening */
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
    reply->sections = options->sections;
    reply->state = an_sections_start(&reply->sections);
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
    an_buffer_free(&reply->held);
    an_stopper_free(&reply->stopper);
    forget_calls(reply);
    free(reply->calls);
    free(reply);
}

static an_code check_buffers(const an_reply *reply, an_error *error) {
    bool failed = reply->failed || reply->text.failed || reply->reasoning.failed || reply->held.failed;
    return failed ? an_no_memory(error) : ANNEAL_OK;
}

an_code an_reply_add(an_reply *reply, const char *bytes, size_t length, an_error *error) {
    for (size_t i = 0; i < length; i++) add_byte(reply, (unsigned char)bytes[i]);
    return check_buffers(reply, error);
}

/* Stop strings are for the answer. But a token that is one by itself is no text, and ends the reply wherever it stands.
 * Otherwise it must leave markers and calls as they are, since the grammar does not see it. */
an_code an_reply_add_token(an_reply *reply, const an_tokenizer *tokenizer, int32_t token, an_error *error) {
    size_t length = 0;
    const char *bytes = an_tokenizer_bytes(tokenizer, token, &length);
    if (!an_markers_is_silent(tokenizer, token)) return an_reply_add(reply, bytes, length, error);
    an_stopper *stopper = &reply->stopper;
    if (stopper->stopped || !an_stops_name(stopper->stops, bytes, length)) return ANNEAL_OK;
    if (reply->partial_length) replace_character(reply);
    bool is_settled = reply->state.section > AN_SECTION_CLOSING && reply->state.call.stage == AN_TOOL_NONE;
    if (is_settled)
        release_newlines(reply, false);
    else
        reply->ended_by = an_stops_find(stopper->stops, bytes, length);
    if (!reply->ended_by && !is_thinking(reply)) an_stopper_add_special(stopper, bytes, length, &reply->text);
    return check_buffers(reply, error);
}

an_code an_reply_finish(an_reply *reply, an_error *error) {
    if (reply->partial_length) replace_character(reply);
    if (reply->state.section == AN_SECTION_MAY_THINK) {
        an_sections_skip_thinking(&reply->state);
        route_again(reply);
    }
    an_tool_state *call = &reply->state.call;
    if (call->stage == AN_TOOL_WHOLE) confirm_calls(reply);
    if (!call->sure) {
        forget_calls(reply);
        *call = (an_tool_state){0};
    }
    release_held(reply, is_thinking(reply), 0);
    release_newlines(reply, is_thinking(reply));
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
        .call_count = reply->state.call.sure ? reply->call_count : 0,
        .stopped = reply->stopper.stopped ? reply->stopper.stopped : reply->ended_by,
        .thinking = is_thinking(reply),
    };
}
