/* bench.h: anneal mil bench. An evaluation is timed as a caller of anneal.h sees it, with its copies in and out. */
#pragma once

#include "cli/core/command.h"

extern const an_command an_command_mil_bench;
