/* mil.h: anneal mil, which picks a subcommand of its own. */
#pragma once

#include "cli/core/command.h"

extern const an_command an_command_mil;
