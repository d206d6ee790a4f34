#include "cli/mil/mil.h"

#include "cli/core/command.h"
#include "cli/mil/bench.h"
#include "cli/mil/lint.h"
#include "cli/mil/port.h"
#include "cli/mil/program.h"
#include "cli/mil/run.h"
#include "cli/mil/show.h"

static const an_command *const commands[] = {
    &an_command_mil_lint,
    &an_command_mil_fmt,
    &an_command_mil_port,
    &an_command_mil_show,
    &an_command_mil_run,
    &an_command_mil_bench,
    NULL,
};

const an_command an_command_mil = {
    .name = "mil",
    .summary = "check, port and run MIL programs",
    .about = "Reads, checks, ports and runs programs in MIL, the Neural Engine's language.\n" AN_ABOUT_PROGRAM,
    .commands = commands,
};
