/* stops.c: a Knuth-Morris-Pratt matcher for each stop string. */
#include "text/chat/stops.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/utf8.h"

/* Stands among the held bytes for one of a special token's. It is no byte of UTF-8. */
static const char HIDDEN = '\xFF';

enum { LONGEST_STOP = 256 << 20, LONGEST_SPELLING = 256 };

typedef struct an_stop {
    const char *text;
    uint32_t *fallback; /* [n]: the longest proper prefix that is also a suffix of the first n bytes */
    size_t length;
} stop_string;

static uint32_t next_match(const stop_string *stop, uint32_t matched, char byte) {
    while (matched && stop->text[matched] != byte) matched = stop->fallback[matched];
    return matched + (stop->text[matched] == byte);
}

static an_code add_stop(an_stops *stops, const char *text, an_error *error) {
    size_t number = stops->count + 1, length = text ? strlen(text) : 0;
    if (!length) return an_fail(error, ANNEAL_INVALID, "stop string %zu is empty", number);
    if (length > LONGEST_STOP)
        return an_fail(error, ANNEAL_LIMIT, "stop string %zu is longer than %d bytes", number, LONGEST_STOP);
    if (!an_is_utf8(text, length)) return an_fail(error, ANNEAL_INVALID, "stop string %zu is not UTF-8", number);
    stop_string *stop = &stops->items[stops->count];
    stops->count++;
    stop->length = length;
    stop->text = an_arena_copy(&stops->arena, text, length);
    stop->fallback = an_arena_alloc(&stops->arena, (length + 1) * sizeof *stop->fallback);
    if (!stop->text || !stop->fallback) return an_no_memory(error);
    for (size_t n = 1; n < length; n++) stop->fallback[n + 1] = next_match(stop, stop->fallback[n], text[n]);
    return ANNEAL_OK;
}

an_code an_stops_read(an_stops *out, const char *const *texts, size_t count, an_error *error) {
    if (!count) return ANNEAL_OK;
    if (count > AN_MOST_STOPS)
        return an_fail(error, ANNEAL_LIMIT, "%zu stop strings; the limit is %d", count, AN_MOST_STOPS);
    out->items = an_arena_alloc(&out->arena, count * sizeof *out->items);
    if (!out->items) return an_no_memory(error);
    for (size_t i = 0; i < count; i++) AN_TRY(add_stop(out, texts[i], error));
    return ANNEAL_OK;
}

void an_stops_free(an_stops *stops) {
    an_arena_free(&stops->arena);
    *stops = (an_stops){0};
}

bool an_stops_name(const an_stops *stops, const char *spelling, size_t length) {
    char text[LONGEST_SPELLING + 1];
    (void)snprintf(text, sizeof text, "%.*s", (int)length, spelling);
    for (size_t i = 0; text[0] && i < stops->count; i++)
        if (strstr(stops->items[i].text, text)) return true;
    return false;
}

const char *an_stops_find(const an_stops *stops, const char *spelling, size_t length) {
    for (size_t i = 0; i < stops->count; i++)
        if (stops->items[i].length == length && memcmp(stops->items[i].text, spelling, length) == 0)
            return stops->items[i].text;
    return NULL;
}

/* ---- One answer ---- */

an_code an_stopper_init(an_stopper *stopper, const an_stops *stops, an_error *error) {
    static const an_stops none;
    *stopper = (an_stopper){.stops = stops ? stops : &none};
    if (!stopper->stops->count) return ANNEAL_OK;
    stopper->matched = calloc(stopper->stops->count, sizeof *stopper->matched);
    return stopper->matched ? ANNEAL_OK : an_no_memory(error);
}

void an_stopper_free(an_stopper *stopper) {
    free(stopper->matched);
    an_buffer_free(&stopper->held);
}

static void release_all_but(an_stopper *stopper, size_t kept, an_buffer *out) {
    an_buffer *held = &stopper->held;
    if (held->failed) out->failed = true;
    for (; stopper->released + kept < held->length; stopper->released++)
        if (held->data[stopper->released] != HIDDEN) an_buffer_add(out, &held->data[stopper->released], 1);
    if (kept && !stopper->stopped) return;
    stopper->released = 0;
    held->length = 0;
}

/* The first stop string to be completed wins, and of several that end together, the longest. One shorter than `least`
 * does not count. */
static void take(an_stopper *stopper, char byte, char shown, size_t least, an_buffer *out) {
    if (stopper->stopped) return;
    size_t pending = 0, complete = 0;
    for (size_t i = 0; i < stopper->stops->count; i++) {
        const stop_string *stop = &stopper->stops->items[i];
        uint32_t matched = next_match(stop, stopper->matched[i], byte);
        if (matched == stop->length && matched >= least && matched > complete) {
            complete = matched;
            stopper->stopped = stop->text;
        }
        stopper->matched[i] = matched == stop->length ? stop->fallback[matched] : matched;
        pending = an_max(pending, stopper->matched[i]);
    }
    an_buffer_add(&stopper->held, &shown, 1);
    release_all_but(stopper, complete ? complete : pending, out);
}

void an_stopper_add(an_stopper *stopper, char byte, an_buffer *out) {
    if (stopper->stops->count)
        take(stopper, byte, byte, 0, out);
    else
        an_buffer_add(out, &byte, 1);
}

/* A stop string that is only a part of the spelling does not name this token. */
void an_stopper_add_special(an_stopper *stopper, const char *spelling, size_t length, an_buffer *out) {
    for (size_t i = 0; i < length; i++) take(stopper, spelling[i], HIDDEN, i + 1 == length ? length : SIZE_MAX, out);
}

void an_stopper_release(an_stopper *stopper, an_buffer *out) {
    release_all_but(stopper, 0, out);
    for (size_t i = 0; i < stopper->stops->count; i++) stopper->matched[i] = 0;
}
