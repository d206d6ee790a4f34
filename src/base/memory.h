/* memory.h: growing buffers, arenas and whole pages. Small objects use malloc and free directly. */
#pragma once

#include <string.h>

#include "base/error.h"

static inline size_t an_min(size_t a, size_t b) { return a < b ? a : b; }
static inline size_t an_max(size_t a, size_t b) { return a > b ? a : b; }
static inline size_t an_ceil_div(size_t a, size_t b) { return (a + b - 1) / b; }
static inline size_t an_round_up(size_t a, size_t b) { return an_ceil_div(a, b) * b; }

/* Whether text that has no zero in it, and need not end with one, is this word. */
static inline bool an_text_is(const char *text, size_t length, const char *word) {
    return (length == 0 || *text == *word) && strncmp(text, word, length) == 0 && word[length] == '\0';
}
/* Whether it is one of the words that spaces separate in `words`. */
bool an_is_among(const char *word, const char *words);

/* Work that cannot know at the start how much memory it needs calls `take` before it allocates more. A failure ends
 * the work, and `take` has then reported the reason. `take` may be NULL. */
typedef struct {
    an_code (*take)(void *user, uint64_t bytes);
    void *user;
} an_meter;

/* Makes room for `needed` items, doubling. `items` is the address of the array's pointer, unchanged on failure. */
bool an_reserve(void *items, size_t *capacity, size_t needed, size_t item_size);

/* Bytes followed by a zero once anything was added. A failed append sets `failed` and later ones do nothing, so a
 * writer checks once, at the end. Start from {0}. */
typedef struct {
    char *data;
    size_t length, capacity;
    bool failed;
} an_buffer;

void an_buffer_add(an_buffer *buffer, const void *bytes, size_t length);
void an_buffer_add_text(an_buffer *buffer, const char *text);
void an_buffer_printf(an_buffer *buffer, const char *format, ...) AN_PRINTF(2);
void an_buffer_free(an_buffer *buffer);

/* Many small objects with one lifetime. Start from {0}. */
typedef struct {
    struct an_arena_block *blocks;
    size_t bytes; /* taken from the system so far */
} an_arena;

/* Zeroed and aligned for any scalar; NULL if memory ran out. */
void *an_arena_alloc(an_arena *arena, size_t size);
/* A copy followed by a zero byte. */
void *an_arena_copy(an_arena *arena, const void *bytes, size_t size);
void an_arena_free(an_arena *arena);

/* Zeroed pages straight from the system: they cost nothing until touched, and freeing really returns them. `dense`
 * promises that all will be touched, and asks for huge pages. */
void *an_pages_alloc(size_t size, bool dense);
void an_pages_free(void *pages, size_t size);
