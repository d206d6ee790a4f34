/* pull.h: anneal pull, which downloads a model. */
#pragma once

#include "cli/core/command.h"

extern const an_command an_command_pull;
