/* run.h: anneal mil run, which evaluates a program on .npy files. */
#pragma once

#include "cli/core/command.h"

extern const an_command an_command_mil_run;
