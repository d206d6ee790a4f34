/* progress.h: shows long work on standard error: a bar on a terminal, and a line per download elsewhere. */
#pragma once

#include "hub/hub.h"

/* Start from {0}, and call an_progress_end before printing anything else. */
typedef struct {
    char file[256];       /* the download being shown */
    uint64_t first_bytes; /* what had been downloaded when it started, which the rate leaves out */
    double started, drawn;
    bool open; /* a bar is on the screen with no newline after it */
} an_progress;

/* Hub options that report to `progress`. */
an_hub_options an_progress_downloads(an_progress *progress);
/* An anneal_progress_fn whose `user` is an an_progress. A quick load shows nothing. */
bool an_progress_loading(double fraction, void *user);
void an_progress_end(an_progress *progress);
