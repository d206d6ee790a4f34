/* list.h: anneal list, which shows the models in the cache. */
#pragma once

#include "cli/core/command.h"

extern const an_command an_command_list;
