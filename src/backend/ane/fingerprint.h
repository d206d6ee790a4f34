/* fingerprint.h: the name by which the system's cache of compiled programs knows a program. */
#pragma once

#include "backend/ane/program.h"

/* 64 hexadecimal digits that depend on every byte of the program's text and weights. */
typedef struct {
    char text[65];
} an_ane_fingerprint;

an_ane_fingerprint an_ane_fingerprint_of(const an_ane_program *program);
