/* worker.h: anneal worker, as a remote backend or in a fleet. */
#pragma once

#include "cli/core/command.h"

extern const an_command an_command_worker;
