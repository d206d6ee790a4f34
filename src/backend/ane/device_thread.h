/* device_thread.h: one thread makes every call to the device, in order. A caller waits for it with a deadline, so a
 * call that never returns costs that thread and nothing else. The thread ends when it has been idle for a while. */
#pragma once

#include "base/error.h"

/* A request belongs to the thread until it has run, which after a failure may be never. So it, and all that it touches,
 * must live on the heap and be freed only by a later request. */
typedef struct an_ane_request {
    void (*run)(void *context);
    void *context;
    double seconds; /* how long it may take */
    struct an_ane_request *next;
} an_ane_request;

/* Queues the request and waits for it. Fails, leaving it queued, as soon as any request is past its time. */
an_code an_ane_thread_run(an_ane_request *request, an_error *error);
/* Fails while a request is past its time. */
an_code an_ane_thread_check(an_error *error);
