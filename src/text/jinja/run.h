/* run.h: the memory, budgets and outcome of one compilation or one rendering.
 *
 * A failure is sticky: the first one is kept, and functions that meet it give empty or undefined values. So code checks
 * for it only where it would otherwise loop or use a pointer. */
#pragma once

#include "base/memory.h"

enum {
    JINJA_MAX_SOURCE = 1 << 20,
    JINJA_MAX_DEPTH = 200, /* blocks, expressions, macro calls and data together */
    JINJA_MAX_TEXT = 16 << 20,
    JINJA_MAX_MEMORY = 256 << 20,
    JINJA_MAX_STEPS = 50000000,
    JINJA_STEP = 16, /* a step is one expression, one item or this many bytes */
};

/* Start from {.error = error}, and free the arena. */
typedef struct {
    an_arena arena;
    an_error *error;
    an_code code;
    uint64_t spent; /* in bytes */
    uint32_t line;  /* for messages; 0 outside the template */
    int depth;
} jinja_run;

static inline bool jinja_ok(const jinja_run *run) { return run->code == ANNEAL_OK; }

void an_jinja_fail(jinja_run *run, an_code code, const char *format, ...) AN_PRINTF(3);
/* Zeroed; NULL exactly when the run has failed. */
void *an_jinja_alloc(jinja_run *run, size_t size);
/* Counts work, in bytes. False if the run has failed. */
bool an_jinja_spend(jinja_run *run, size_t work);
/* Guards a recursion. If it gives true, jinja_leave must follow. */
bool an_jinja_enter(jinja_run *run);

static inline bool jinja_step(jinja_run *run) { return an_jinja_spend(run, JINJA_STEP); }
static inline void jinja_leave(jinja_run *run) { run->depth--; }
