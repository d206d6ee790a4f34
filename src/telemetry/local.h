/* local.h: anneal.jsonl, and anneal.jsonl.1 to .4 behind it. The file is opened for each batch, under a lock, so
 * several processes can share it, and a tool may move it away. */
#pragma once

#include "base/memory.h"

typedef struct {
    char *path;
    uint64_t file_bytes;
    an_error failure; /* the last */
} an_local_sink;

/* Whole lines. False if they could not be written. */
bool an_local_sink_write(an_local_sink *sink, const an_buffer *lines);
