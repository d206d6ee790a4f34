/* route.h: a route is one of the three private interfaces through which the device can be reached. */
#pragma once

#include "base/memory.h"

typedef struct an_ane_program an_ane_program;

/* `load`, `evaluate` and `unload` run on the device's thread, and fail into the program's `outcome`. */
typedef struct {
    char letter;
    const char *weights; /* the name that the weight file must have */
    bool uses_objc;      /* so its calls need an autorelease pool */
    /* Whether the system has all that the route needs. `notes` may be NULL. */
    an_code (*check)(an_buffer *notes, an_error *error);
    /* ANNEAL_UNSUPPORTED says that the compiler refused this text. */
    an_code (*load)(an_ane_program *program);
    an_code (*evaluate)(an_ane_program *program);
    void (*unload)(an_ane_program *program); /* after any part of a load */
    /* Gives a block's memory, or NULL if the system will not lock it. */
    void *(*map)(const an_ane_program *program, int side, size_t slot);
    void (*unmap)(const an_ane_program *program, int side, size_t slot); /* may be NULL */
} an_ane_route;

extern const an_ane_route an_ane_in_memory_route, an_ane_client_route, an_ane_e5rt_route;

/* For 'A', 'B' or 'C'. */
const an_ane_route *an_ane_route_find(char letter);
