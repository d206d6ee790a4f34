/* deadline_monitor.h: a thread that cancels the generations whose deadline has passed, or whose client has left.
 *
 * A generation's own thread spends its time inside the engine, where it can look at neither. */
#pragma once

#include "service/core/call.h"

typedef struct an_deadline_monitor an_deadline_monitor;

/* While it is monitored, only the functions below may change it. */
typedef struct an_monitored {
    struct an_monitored *next;
    an_call call;            /* the monitor's own copy of the generation's */
    anneal_stream **streams; /* one that has been taken is NULL */
    size_t count;
} an_monitored;

/* The thread starts with the first generation. */
an_code an_deadline_monitor_new(an_deadline_monitor **out, an_error *error);
/* Accepts NULL. */
void an_deadline_monitor_free(an_deadline_monitor *monitor);

an_code an_deadline_monitor_add(an_deadline_monitor *monitor, an_monitored *monitored, an_error *error);
/* Accepts one that was never added. */
void an_deadline_monitor_remove(an_deadline_monitor *monitor, an_monitored *monitored);
/* Takes a stream out, so that it can be closed. `why` gets the reason for which the monitor cancelled it, if it did. */
anneal_stream *an_deadline_monitor_take_stream(an_deadline_monitor *monitor, an_monitored *monitored, size_t index,
                                               an_failure *why);
