#include "base/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/assert.h"

enum { ARENA_BLOCK = 32 << 10, HUGE_PAGE = 2 << 20 };

bool an_is_among(const char *word, const char *words) {
    while (*words) {
        size_t length = strcspn(words, " ");
        if (an_text_is(words, length, word)) return true;
        words += length;
        if (*words == ' ') words++;
    }
    return false;
}

bool an_reserve(void *items, size_t *capacity, size_t needed, size_t item_size) {
    if (needed <= *capacity) return true;
    AN_ASSERT(item_size > 0);
    if (needed > SIZE_MAX / 2 / item_size) return false;
    size_t grown = an_max(an_max(needed, *capacity * 2), 8);
    void *array;
    memcpy(&array, items, sizeof array);
    array = realloc(array, grown * item_size);
    if (!array) return false;
    memcpy(items, &array, sizeof array);
    *capacity = grown;
    return true;
}

static bool make_room(an_buffer *buffer, size_t more) {
    if (more > SIZE_MAX / 2 || !an_reserve(&buffer->data, &buffer->capacity, buffer->length + more + 1, 1))
        buffer->failed = true;
    return !buffer->failed;
}

void an_buffer_add(an_buffer *buffer, const void *bytes, size_t length) {
    if (buffer->failed || !make_room(buffer, length)) return;
    if (length) memcpy(buffer->data + buffer->length, bytes, length);
    buffer->length += length;
    buffer->data[buffer->length] = '\0';
}

void an_buffer_add_text(an_buffer *buffer, const char *text) { an_buffer_add(buffer, text, strlen(text)); }

void an_buffer_printf(an_buffer *buffer, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    if (length < 0) buffer->failed = true;
    if (buffer->failed || !make_room(buffer, (size_t)length)) return;
    va_start(arguments, format);
    (void)vsnprintf(buffer->data + buffer->length, (size_t)length + 1, format, arguments);
    va_end(arguments);
    buffer->length += (size_t)length;
}

void an_buffer_free(an_buffer *buffer) {
    free(buffer->data);
    *buffer = (an_buffer){0};
}

struct an_arena_block {
    struct an_arena_block *next;
    size_t used, size;
    _Alignas(max_align_t) char data[];
};

void *an_arena_alloc(an_arena *arena, size_t size) {
    if (size > SIZE_MAX / 2) return NULL;
    size = an_round_up(size, _Alignof(max_align_t));
    struct an_arena_block *block = arena->blocks;
    if (!block || block->size - block->used < size) {
        /* A large object gets a block of its own, behind the one that still has room. */
        bool alone = block && size > ARENA_BLOCK / 4;
        struct an_arena_block **link = alone ? &block->next : &arena->blocks;
        size_t room = alone ? size : an_max(size, ARENA_BLOCK);
        block = calloc(1, sizeof *block + room);
        if (!block) return NULL;
        block->size = room;
        block->next = *link;
        *link = block;
        arena->bytes += room;
    }
    block->used += size;
    return block->data + block->used - size;
}

void *an_arena_copy(an_arena *arena, const void *bytes, size_t size) {
    void *copy = size < SIZE_MAX ? an_arena_alloc(arena, size + 1) : NULL;
    if (copy && size) memcpy(copy, bytes, size);
    return copy;
}

void an_arena_free(an_arena *arena) {
    while (arena->blocks) {
        struct an_arena_block *next = arena->blocks->next;
        free(arena->blocks);
        arena->blocks = next;
    }
    arena->bytes = 0;
}

static size_t whole_pages(size_t size) { return an_round_up(an_max(size, 1), (size_t)sysconf(_SC_PAGESIZE)); }

void *an_pages_alloc(size_t size, bool dense) {
    if (size > SIZE_MAX / 2) return NULL;
    size = whole_pages(size);
    size_t slack = dense && size >= HUGE_PAGE ? HUGE_PAGE : 0;
    char *start = mmap(NULL, size + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    if (start == MAP_FAILED) return NULL;
    if (!slack) return start;
    /* Only an aligned range can be backed by huge pages. */
    size_t head = an_round_up((uintptr_t)start, HUGE_PAGE) - (uintptr_t)start;
    if (head) munmap(start, head);
    munmap(start + head + size, slack - head);
#ifdef MADV_HUGEPAGE
    madvise(start + head, size, MADV_HUGEPAGE);
#endif
    return start + head;
}

void an_pages_free(void *pages, size_t size) {
    if (pages) munmap(pages, whole_pages(size));
}
