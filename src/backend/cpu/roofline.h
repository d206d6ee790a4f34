/* roofline.h: the two limits that bound this machine's speed, measured. */
#pragma once

#include "base/error.h"

typedef struct {
    double bytes_per_s; /* reading memory far larger than any cache */
    double ops_per_s;   /* the kernels' multiply-add instruction on registers alone, as two operations */
} an_roofline;

/* `integer` selects the arithmetic of int8 and int4 weights. It takes about a second and 1 GiB. */
an_code an_roofline_measure(int threads, bool integer, an_roofline *out, an_error *error);
