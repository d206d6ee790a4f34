#include "text/jinja/run.h"

#include <stdarg.h>
#include <stdio.h>

void an_jinja_fail(jinja_run *run, an_code code, const char *format, ...) {
    if (!jinja_ok(run)) return;
    run->code = code;
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (run->line)
        an_error_set(run->error, code, "chat template, line %u: %s", run->line, text);
    else
        an_error_set(run->error, code, "%s", text);
}

void *an_jinja_alloc(jinja_run *run, size_t size) {
    if (size > JINJA_MAX_MEMORY || run->arena.bytes + size > JINJA_MAX_MEMORY)
        an_jinja_fail(run, ANNEAL_LIMIT, "rendering needs more than the limit of %d MiB of memory",
                      JINJA_MAX_MEMORY >> 20);
    if (!jinja_ok(run)) return NULL;
    void *memory = an_arena_alloc(&run->arena, size);
    if (!memory) an_jinja_fail(run, ANNEAL_NO_MEMORY, "out of memory");
    return memory;
}

bool an_jinja_spend(jinja_run *run, size_t work) {
    run->spent += work;
    if (run->spent > (uint64_t)JINJA_MAX_STEPS * JINJA_STEP)
        an_jinja_fail(run, ANNEAL_LIMIT, "rendering takes more than the limit of %d steps", JINJA_MAX_STEPS);
    return jinja_ok(run);
}

bool an_jinja_enter(jinja_run *run) {
    if (run->depth >= JINJA_MAX_DEPTH)
        an_jinja_fail(run, ANNEAL_LIMIT, "nesting is deeper than the limit of %d levels", JINJA_MAX_DEPTH);
    if (!jinja_step(run)) return false;
    run->depth++;
    return true;
}
