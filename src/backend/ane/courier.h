/* courier.h: one thread that makes every call to the device, in order, so that a call that never returns can be given
 * up. The thread ends when it has been idle for a while. */
#pragma once

#include "base/error.h"

/* It belongs to the courier until it has run, which after a failure may be never. So it, and all that it touches, must
 * live on the heap and be freed only by a later errand. */
typedef struct an_errand {
    void (*run)(void *context);
    void *context;
    double seconds; /* that it may take */
    struct an_errand *next;
} an_errand;

/* Queues the errand and waits for it. Fails, leaving it queued, as soon as any errand is past its time. */
an_code an_courier_run(an_errand *errand, an_error *error);
/* Fails while an errand is past its time. */
an_code an_courier_check(an_error *error);
