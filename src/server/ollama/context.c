#include "server/ollama/context.h"

#include "base/utf8.h"
#include "server/http/charge.h"
#include "server/http/reply.h"

enum { FIRST_NUMBER = 0x616E01, END_OF_TEXT = 0xFF, FILLER = 0xFE, MESSAGE_BYTES = 512 };

static an_code foreign(an_exchange *x) {
    return an_malformed(&x->call, "context",
                        "it is not one that anneal gave: send it back whole, or leave it out to begin anew");
}

static an_code unpack(an_exchange *x, const json_t *context, an_buffer *bytes) {
    if (json_integer_value(json_array_get(context, 0)) != FIRST_NUMBER) return foreign(x);
    for (size_t i = 1; i < json_array_size(context); i++) {
        const json_t *item = json_array_get(context, i);
        json_int_t number = json_integer_value(item);
        if (!json_is_integer(item) || number < 0 || number >> 24) return foreign(x);
        an_buffer_add(bytes, (uint8_t[]){(uint8_t)(number >> 16), (uint8_t)(number >> 8), (uint8_t)number}, 3);
    }
    while (bytes->length && (uint8_t)bytes->data[bytes->length - 1] == FILLER) bytes->length--;
    return bytes->failed ? an_exchange_no_memory(x) : ANNEAL_OK;
}

static an_code add_message(an_exchange *x, json_t *messages, const char *role, an_http_slice text) {
    AN_TRY(an_http_charge(x, MESSAGE_BYTES + text.length));
    json_t *message = json_pack("{s:s, s:s%}", "role", role, "content", text.bytes, text.length);
    return json_array_append_new(messages, message) == 0 ? ANNEAL_OK : an_exchange_no_memory(x);
}

/* The first text is the system's, and prompts and replies then take turns, so their number is odd. */
static an_code add_turns(an_exchange *x, const an_buffer *bytes, json_t *messages) {
    size_t count = 0, at = 0;
    while (at < bytes->length) {
        const char *start = bytes->data + at, *end = memchr(start, END_OF_TEXT, bytes->length - at);
        if (!end || !an_is_utf8(start, (size_t)(end - start))) return foreign(x);
        an_http_slice text = {start, (size_t)(end - start)};
        if (count)
            AN_TRY(add_message(x, messages, count % 2 ? "user" : "assistant", text));
        else if (text.length && !json_array_size(messages))
            AN_TRY(add_message(x, messages, "system", text));
        at += text.length + 1;
        count++;
    }
    return count % 2 ? ANNEAL_OK : foreign(x);
}

an_code an_ollama_context_read(an_exchange *x, const json_t *context, const char *system, json_t **out) {
    json_t *messages = json_array();
    *out = messages;
    if (!messages) return an_exchange_no_memory(x);
    if (*system) AN_TRY(add_message(x, messages, "system", (an_http_slice){system, strlen(system)}));
    if (!context || (json_is_array(context) && !json_array_size(context))) return ANNEAL_OK;
    an_buffer bytes = {0};
    an_code code = unpack(x, context, &bytes);
    if (code == ANNEAL_OK) code = add_turns(x, &bytes, messages);
    an_buffer_free(&bytes);
    return code;
}

an_code an_ollama_context_history(an_exchange *x, const json_t *messages, an_http_slice *out) {
    an_buffer bytes = {0};
    if (json_array_size(messages) % 2) an_buffer_add(&bytes, &(uint8_t){END_OF_TEXT}, 1); /* it has no system text */
    for (size_t i = 0; i < json_array_size(messages); i++) {
        const json_t *text = json_object_get(json_array_get(messages, i), "content");
        an_buffer_add(&bytes, json_string_value(text), json_string_length(text));
        an_buffer_add(&bytes, &(uint8_t){END_OF_TEXT}, 1);
    }
    *out = (an_http_slice){bytes.failed ? NULL : an_arena_copy(&x->arena, bytes.data, bytes.length), bytes.length};
    an_buffer_free(&bytes);
    return out->bytes ? ANNEAL_OK : an_exchange_no_memory(x);
}

static unsigned byte_at(an_http_slice history, an_http_slice reply, size_t at) {
    if (at < history.length) return (uint8_t)history.bytes[at];
    at -= history.length;
    if (at < reply.length) return (uint8_t)reply.bytes[at];
    return at == reply.length ? END_OF_TEXT : FILLER;
}

void an_ollama_context_write(an_exchange *x, an_http_slice history, an_http_slice reply) {
    an_buffer_printf(&x->reply, "[%d", FIRST_NUMBER);
    for (size_t at = 0; at <= history.length + reply.length; at += 3) {
        unsigned number = 0;
        for (size_t i = 0; i < 3; i++) number = number << 8 | byte_at(history, reply, at + i);
        an_buffer_printf(&x->reply, ",%u", number);
    }
    an_http_write_text(x, "]");
}
