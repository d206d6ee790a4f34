/* random_name.h: names that nobody can guess, and that no other machine will make. */
#pragma once

#include "base/error.h"

typedef struct {
    char text[33]; /* 32 hexadecimal digits */
} an_random_name;

an_code an_random_name_new(an_random_name *out, an_error *error);
