/* traffic.h: seeded random schedules of requests on the fake backends.
 *
 * Requests share prefixes, continue earlier replies, have salts and schemas, and are read in any order or cancelled.
 * The seed also picks the page size, the chunk, the two limits, and the steps and pages that fail. */
#pragma once

#include "engine/rig.h"

/* What happened, so that a test can tell that the schedules reached each case. */
typedef struct {
    size_t finished, cancelled, refused, failed, fell_back;
    size_t cached, drafted, accepted, forced;
} traffic_tally;

/* Adds to the tally. `allow_failures` may be NULL. It is called with true before each call in which the library's own
 * allocations may fail, and with false after it. */
void traffic_run(unsigned kinds, uint64_t seed, void (*allow_failures)(bool), traffic_tally *tally);
