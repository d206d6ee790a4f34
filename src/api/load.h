/* load.h: what a load would give and hold, found without reading the weights or touching a device. */
#pragma once

#include "backend/state.h"
#include "model/folder.h"

typedef struct {
    char architecture[sizeof((an_folder *)NULL)->architecture];
    uint64_t parameters;
    uint64_t stored_bytes; /* of the weights in their files */
    int32_t context;
    bool can_think, can_call_tools;
    /* The fixed part, as a budget counts it */
    uint64_t text_bytes;   /* a ceiling on the tokenizer, and on the tree of tokens that the first constraint builds */
    uint64_t model_bytes;  /* `held_bytes` right after the load, or a little more; 0 with `text_only` */
    an_state_layout state; /* of the backend that `model_bytes` is for */
} an_load_estimate;

/* Makes the checks that anneal_load would make, and fails as it would. `options` may be NULL.
 *
 * Any backend in the list may come to hold the model, so `model_bytes` is the most that one of them holds within
 * `memory_limit`, beside the text. If none stays within it, that is no error here: it is then the least, which is what
 * a load needs. */
an_code an_load_measure(const char *path, const anneal_load_options *options, an_load_estimate *out, an_error *error);
/* The same for a folder that opened with no error, and whose weight files are still open. */
an_code an_load_measure_folder(const an_folder *folder, const anneal_load_options *options, an_load_estimate *out,
                               an_error *error);
