#include "cli/models/report.h"

#include "cli/core/output.h"

static const char *severity(const anneal_problem *problem) { return problem->code == ANNEAL_OK ? "warning" : "error"; }

void an_report_print_problem(FILE *to, const anneal_problem *problem) {
    const char *parts[] = {severity(problem), ": ", problem->file, ": ", problem->message, "\n"};
    for (size_t i = 0; i < AN_COUNT(parts); i++) an_cli_write(to, parts[i], strlen(parts[i]));
}

json_t *an_report_problem_json(const anneal_problem *problem) {
    return json_pack("{s:s, s:s, s:s}", "severity", severity(problem), "file", problem->file, "message",
                     problem->message);
}
