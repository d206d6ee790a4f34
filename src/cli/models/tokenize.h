/* tokenize.h: anneal tokenize. It needs no weights, so it neither loads nor downloads them. */
#pragma once

#include "cli/core/command.h"

extern const an_command an_command_tokenize;
