/* report.h: what is wrong with a folder, as the commands show it. */
#pragma once

#include <stdio.h>

#include "base/json.h"

/* One line: "error: FILE: MESSAGE", or the same for a warning. */
void an_report_print_problem(FILE *to, const anneal_problem *problem);
/* {"severity", "file", "message"} */
json_t *an_report_problem_json(const anneal_problem *problem);
