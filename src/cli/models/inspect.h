/* inspect.h: anneal inspect, which shows a model without reading its weights. */
#pragma once

#include "cli/core/command.h"

extern const an_command an_command_inspect;
