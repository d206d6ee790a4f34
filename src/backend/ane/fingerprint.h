/* fingerprint.h: the name by which the system's cache of compiled programs knows a program. Two programs with one name
 * would run with each other's weights, so it is made with SHA-256. */
#pragma once

#include "base/memory.h"

typedef struct {
    char text[65]; /* in hexadecimal */
} an_ane_fingerprint;

an_code an_ane_fingerprint_of(const an_buffer *text, const an_buffer *weights, an_ane_fingerprint *out,
                              an_error *error);
