/* options.h: what the caller of a download wants, and how it hears of the progress. */
#pragma once

#include "base/error.h"

typedef struct {
    bool text_only; /* the weights are not needed */
    /* Both may be NULL. `total` is 0 when the server does not say. */
    void (*progress)(const char *file, uint64_t done, uint64_t total, void *user);
    void (*notice)(const char *message, void *user); /* why nothing moves: a retry, or another process's lock */
    void *user;
} an_hub_options;
