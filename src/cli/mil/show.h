/* show.h: anneal mil show. The summary is built as JSON, and the text is printed from that. */
#pragma once

#include "cli/core/command.h"

extern const an_command an_command_mil_show;
