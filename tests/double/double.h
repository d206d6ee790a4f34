/* double.h: a stand-in for Apple's libraries, behind dlopen and dlsym, so that the shipped backend runs unchanged on
 * Linux.
 *
 * It behaves as others have described the Neural Engine, and is no evidence about a real one. docs/testing.md lists its
 * settings. Every entry point holds one lock. */
#pragma once

#include "backend/evaluation.h"

/* ---- settings.c ---- */

void enter(void);
void leave(void);
/* Whether ANNEAL_DOUBLE, or the profile that it names, has this word; and the number after its "=", or 0. */
bool is_set(const char *word);
long setting(const char *word);

/* Ends the process with status 87: the real thing would crash, leak or give wrong numbers. */
_Noreturn void violation(const char *format, ...) AN_PRINTF(1);
#define REQUIRE(condition, ...) ((condition) ? (void)0 : violation(__VA_ARGS__))
/* Zeroed. */
void *allocate(size_t size);
char *copy_text(const char *text);

typedef enum { WORK, LOCKING, TEARDOWN } call_kind;
/* Counts a call to the device, and says whether it is to fail. It may also hang, or kill the process. */
bool fails(const char *name, call_kind kind);

extern struct counts {
    long calls, faults, compiles, refusals, evaluations, most_programs, waited_ms;
    long objects, surfaces, pools, programs, handles; /* alive now */
} counts;
/* Writes them to the file that ANNEAL_DOUBLE_REPORT names. */
void publish(void);
int system_value(const char *name, void *to, size_t *size, void *unused, size_t unused_size);

/* ---- compiler.c and arithmetic.c ---- */

typedef struct {
    const char *name;
    an_type type;
    size_t rows, row_bytes, row_stride;
} port;

typedef struct {
    const char *name;
    port *ports[2]; /* inputs and outputs, sorted by name */
    size_t counts[2], first_symbol[2];
    uint16_t *matrix; /* if it is one 1x1 convolution */
    const an_func *func;
    an_runnable *runnable; /* otherwise */
} procedure;

typedef struct {
    an_program *source;
    procedure *procedures;
    size_t count;
} compiled;

/* What an NSError would say. A code of 0 is success. */
typedef struct {
    long code;
    char text[sizeof(an_error) + 128];
} verdict;

verdict compile_file(const char *path, bool dense, compiled **out);
void free_compiled(compiled *program);
/* Takes a place among the loaded programs, and gives it back. */
verdict load_program(void);
void unload_program(void);

void prepare(procedure *p, an_func *func);
/* The memory of each port. */
void execute(const procedure *p, uint8_t *const *inputs, uint8_t *const *outputs);

enum { MOST_PORTS = 32 };

/* ---- Symbols ---- */

typedef struct {
    const char *name;
    void *address;
} symbol;
/* Each ends with a NULL name. */
extern const symbol runtime_symbols[], surface_symbols[], core_symbols[], e5rt_symbols[];
