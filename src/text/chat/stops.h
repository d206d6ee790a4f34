/* stops.h: finds the first stop string in an answer, and holds back what may yet become one. */
#pragma once

#include "base/memory.h"

enum { AN_MOST_STOPS = 1024 };

/* Immutable, so replies may share it. Start from {0}. */
typedef struct {
    struct an_stop *items;
    size_t count;
    an_arena arena;
} an_stops;

/* Copies the texts, which must be UTF-8 and not empty. Free the stops even after a failure. */
an_code an_stops_read(an_stops *out, const char *const *texts, size_t count, an_error *error);
void an_stops_free(an_stops *stops);
/* Whether any of them holds this spelling of a special token. */
bool an_stops_name(const an_stops *stops, const char *spelling, size_t length);
/* The one that is just this spelling, or NULL. */
const char *an_stops_find(const an_stops *stops, const char *spelling, size_t length);

/* One answer on its way through. */
typedef struct {
    const an_stops *stops;
    uint32_t *matched; /* bytes of each */
    an_buffer held;
    size_t released;     /* of `held` */
    const char *stopped; /* the stop string that was met, or NULL */
} an_stopper;

/* `stops` may be NULL. Free the stopper even after a failure. */
an_code an_stopper_init(an_stopper *stopper, const an_stops *stops, an_error *error);
void an_stopper_free(an_stopper *stopper);
/* Each adds to `out` the text that has become certain. */
void an_stopper_add(an_stopper *stopper, char byte, an_buffer *out);
/* A special token's spelling counts towards a stop string, but is never part of the text. */
void an_stopper_add_special(an_stopper *stopper, const char *spelling, size_t length, an_buffer *out);
void an_stopper_release(an_stopper *stopper, an_buffer *out);
