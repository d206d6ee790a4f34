/* run.h: anneal run, which answers piped input and a prompt once, or holds a conversation on a terminal. */
#pragma once

#include "cli/core/command.h"

extern const an_command an_command_run;
