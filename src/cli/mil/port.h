/* port.h: anneal mil port, and anneal mil fmt, which is a port that changes nothing. */
#pragma once

#include "cli/core/command.h"

extern const an_command an_command_mil_port, an_command_mil_fmt;
