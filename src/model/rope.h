/* rope.h: rotary position frequencies, from a model's settings. */
#pragma once

#include "model/fields.h"

enum { AN_MAX_ROPE_WIDTH = 256, AN_MAX_POSITIONS = 1 << 24 /* a float counts exactly up to here */ };

typedef struct {
    float frequencies[AN_MAX_ROPE_WIDTH / 2]; /* radians per position, for each pair of a head */
    int32_t pairs;                            /* half the head's size */
    float scale;                              /* multiplies queries and keys */
    int32_t positions;                        /* how far the model reaches, with scaling */
} an_rope;

/* A `head_size` of 0 stands for one that could not be read: the settings are then only checked. */
void an_rope_read(const an_fields *config, int32_t head_size, an_rope *out);
