/* device.h: the one Neural Engine, as this process holds it, and the programs loaded on it. */
#pragma once

#include "backend/ane/courier.h"
#include "backend/ane/objc.h"
#include "backend/record.h"
#include "ir/ir.h"

enum { AN_PROGRAM_BUDGET = 100 }; /* devices have refused from 112 on */
enum { AN_IN, AN_OUT };
enum { AN_PORT_AXES = 5 }; /* batch, channel, depth, height, width */

typedef struct {
    const char *name;
    an_type type;
    size_t slot; /* its place among its side's names, sorted: that is the order that the device goes by */
    size_t sizes[AN_PORT_AXES], strides[AN_PORT_AXES]; /* the second, in bytes */
} an_ane_port;

typedef struct {
    const char *name;
    an_ane_port *ports[2]; /* as declared */
    size_t counts[2];
    an_id request;
} an_ane_function;

typedef struct an_route an_route;

/* The functions share their memory, a block for each slot, since only one runs at a time. */
typedef struct {
    const an_route *route;
    an_ane_function *functions;
    size_t function_count;
    void **blocks[2];
    size_t block_counts[2], block_bytes[2];
    size_t lanes_used; /* of a projection's input, by the last call */
    an_arena arena;

    /* The courier's, while an errand is out */
    an_errand work, farewell;
    an_buffer text, weights;
    size_t running; /* the function to evaluate */
    an_error outcome;
    an_id model, client;
    void *handles; /* e5rt's */
    char *folder;  /* staged files */
    bool linked, loaded, counted, patient, lost;
} an_ane_program;

/* All but `check` and `map` run on the courier, inside an autorelease pool, and fail into the program's `outcome`. */
struct an_route {
    char letter;
    const char *weights; /* the file's name */
    an_code (*check)(an_buffer *notes, an_error *error);
    /* ANNEAL_UNSUPPORTED says that the compiler refused this text. */
    an_code (*load)(an_ane_program *program);
    an_code (*evaluate)(an_ane_program *program);
    void (*unload)(an_ane_program *program); /* after any part of a load */
    /* Gives a block's memory; and again with `done`, when it is no longer needed. */
    void *(*map)(const an_ane_program *program, int side, size_t slot, bool done);
};

extern const an_route an_in_memory_route, an_client_route, an_e5rt_route;
/* Routes A and B. It is filled in while the device is being set up. */
extern an_objc an_apple;

/* ---- device.c ---- */

/* Takes the machine-wide lock for this process, and finds a route that works. Each success needs an an_ane_leave. */
an_code an_ane_enter(an_record *known, an_error *error);
void an_ane_leave(void);
/* Remembers that a program compiled only in an older form. */
void an_ane_learn(bool old_dialect, bool fp16_io);
const an_route *an_ane_route(char letter);
size_t an_ane_room(void); /* programs left in the budget */
/* Counts a program in, which then also holds the device, or out. */
an_code an_ane_admit(an_ane_program *program, an_error *error);
void an_ane_dismiss(an_ane_program *program);

/* ---- probe.c ---- */

/* Finds the first route and dialect in which a small convolution gives the right numbers. `notes` may be NULL. */
an_code an_ane_probe(an_record *found, an_buffer *notes, an_error *error);

/* ---- program.c ---- */

/* Prints the program as it stands, with its weights in one file, and loads it. The caller is inside the device. Without
 * `patient` nothing is tried twice. Several functions must be named in ascending order. */
an_code an_ane_load(const an_route *route, an_program *source, bool patient, an_ane_program **out, an_error *error);
an_code an_ane_evaluate(an_ane_program *program, size_t function, an_error *error);
/* A block's memory, for writing an input or reading an output, until it is unmapped. */
an_code an_ane_map(const an_ane_program *program, int side, size_t slot, uint8_t **out, an_error *error);
static inline void an_ane_unmap(const an_ane_program *program, int side, size_t slot) {
    (void)program->route->map(program, side, slot, true);
}
/* Accepts NULL. If the device hangs, it returns at once, and the program goes whenever the device answers. */
void an_ane_unload(an_ane_program *program);

/* For a route: the rule that the framework follows where it does not say, or dense rows; and a port's extent. */
void an_usual_layout(an_ane_port *port, size_t row_alignment);
static inline size_t an_port_bytes(const an_ane_port *port) { return port->sizes[0] * port->strides[0]; }
/* Says whether to try again after a failure, and first waits. `tries` counts those made. */
bool an_ane_retry(const an_ane_program *program, bool compiling, int tries);

/* ---- staging.c ---- */

/* 64 hexadecimal digits that depend on every byte of the program's text and weights. */
typedef struct {
    char text[65];
} an_fingerprint;
an_fingerprint an_fingerprint_of(const an_ane_program *program);
/* Sets the program's `folder`: the framework's own choice, or with NULL a new one among anneal's. */
an_code an_stage_at(an_ane_program *program, const char *folder);
an_code an_stage_files(an_ane_program *program);
void an_unstage(an_ane_program *program);
/* Removes what a process that was killed left behind. The machine-wide lock must be held. */
void an_sweep_staging(void);
