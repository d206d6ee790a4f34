/* program.h: a program's life on the device, whatever the route. */
#pragma once

#include "backend/ane/device_thread.h"
#include "backend/ane/fingerprint.h"
#include "backend/ane/objc.h"
#include "backend/ane/route.h"
#include "ir/ir.h"

enum { AN_IN, AN_OUT };    /* the two sides of a function */
enum { AN_PORT_AXES = 5 }; /* batch, channel, depth, height, width */

typedef struct {
    const char *name;
    an_type type;
    size_t slot; /* its place among the sorted names of its side, which is the order that the device goes by */
    size_t sizes[AN_PORT_AXES];
    size_t strides[AN_PORT_AXES]; /* in bytes */
} an_ane_port;

typedef struct {
    const char *name;
    an_ane_port *ports[2]; /* for each side, in the order that they are declared */
    size_t counts[2];
    an_objc_id request; /* its _ANERequest */
} an_ane_function;

/* The functions share their memory, a block for each slot, since only one runs at a time. */
struct an_ane_program {
    const an_ane_route *route;
    an_ane_function *functions;
    size_t function_count;
    void **blocks[2];
    size_t block_counts[2], block_bytes[2];
    size_t lanes_used; /* of a projection's input, by the last call */
    an_ane_fingerprint fingerprint;
    an_arena arena;
    bool counted; /* it has a place in the budget of programs */
    bool patient; /* failures that may pass are tried again */
    bool lost;    /* a request timed out, so the device's thread may still be using the program */

    /* These belong to the device's thread while a request is queued or running. */
    an_ane_request work, unload;
    an_buffer text, weights; /* until it is loaded */
    size_t running;          /* the function to evaluate */
    an_error outcome;
    an_objc_id model, client; /* of routes A and B */
    bool loaded;
    void *handles; /* of route C */
    char *folder;  /* where its files are staged */
    bool linked;   /* that folder is the framework's, and anneal's staging folder has a link to it */
};

/* Prints the program as it stands, with its weights in one file, and loads it. The caller must have entered the device.
 * Without `patient` nothing is tried twice. Several functions must be named in ascending order. */
an_code an_ane_load(const an_ane_route *route, an_program *source, bool patient, an_ane_program **out, an_error *error);
an_code an_ane_evaluate(an_ane_program *program, size_t function, an_error *error);
/* A block's memory, for writing an input or reading an output, until it is unmapped. */
an_code an_ane_map(const an_ane_program *program, int side, size_t slot, uint8_t **out, an_error *error);
void an_ane_unmap(const an_ane_program *program, int side, size_t slot);
/* Accepts NULL. If the device hangs, it returns at once, and the program goes whenever the device answers. */
void an_ane_unload(an_ane_program *program);

/* ---- For routes ---- */

/* Lays a port out as the framework does where it does not say: in rows that begin on multiples of `row_alignment`. */
void an_ane_usual_layout(an_ane_port *port, size_t row_alignment);
static inline size_t an_ane_port_bytes(const an_ane_port *port) { return port->sizes[0] * port->strides[0]; }
/* Says whether to try again after the failure in `outcome`, and if so first waits. `tries` counts those made. */
bool an_ane_retry(const an_ane_program *program, bool compiling, int tries);
