/* bench.h: anneal bench. Prefill is bound by arithmetic and decode by memory, so each is set against that limit. */
#pragma once

#include "cli/core/command.h"

extern const an_command an_command_bench;
