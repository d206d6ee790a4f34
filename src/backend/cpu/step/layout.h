/* layout.h: all the memory that a step will need, laid out once. */
#pragma once

#include "backend/cpu/step/exec.h"

/* Sizes the exec's three regions. Once they are allocated, calling it again hands them out. */
void an_exec_lay_out(an_exec *exec);
