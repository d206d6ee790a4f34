/* serve.h: anneal serve, from its options to the signal that ends it. */
#pragma once

#include "cli/core/command.h"

extern const an_command an_command_serve;
