/* validate.h: anneal validate. The problems are the result, so they go to standard output. */
#pragma once

#include "cli/core/command.h"

extern const an_command an_command_validate;
