/* doctor.h: anneal doctor, which says what this machine can run, and sets what "auto" means. */
#pragma once

#include "cli/core/command.h"

extern const an_command an_command_doctor;
