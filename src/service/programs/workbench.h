/* workbench.h: lint and port, for a program that is sent as text. Neither compiles it. */
#pragma once

#include "base/json.h"
#include "mil/lint.h"
#include "mil/port/port.h"
#include "service/programs/program_types.h"

/* Each gives the report that its command prints with --json. A fault of the program is part of lint's report. */
an_code an_workbench_lint(an_call *call, const an_program_source *source, an_lint_target target, json_t **out);
an_code an_workbench_port(an_call *call, const an_program_source *source, const an_port_options *options, json_t **out);
