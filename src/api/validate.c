/* validate.c: a folder's problems as a report. */
#include <stdlib.h>
#include <string.h>

#include "api/arguments.h"
#include "model/folder.h"

/* The caller's report comes first, and what it points to lies behind it in the same allocation. */
typedef struct {
    anneal_report report;
    an_problems problems;
    char architecture[sizeof((an_folder *)NULL)->architecture];
    const anneal_problem *list[];
} full_report;

/* Takes over the problems, unless memory runs out. */
static anneal_report *make_report(const an_folder *folder, an_problems *problems) {
    full_report *full = malloc(sizeof *full + problems->count * sizeof(anneal_problem *));
    if (!full) return NULL;
    full->report = (anneal_report){.error_count = problems->errors,
                                   .problem_count = problems->count,
                                   .problems = full->list,
                                   .architecture = full->architecture,
                                   .parameters = folder->parameters,
                                   .weight_bytes = folder->weight_bytes};
    memcpy(full->architecture, folder->architecture, sizeof full->architecture);
    for (size_t i = 0; i < problems->count; i++) full->list[i] = &problems->items[i];
    full->problems = *problems;
    *problems = (an_problems){0};
    return &full->report;
}

anneal_code anneal_validate(const char *folder, anneal_report **out, anneal_error *error) {
    if (out) *out = NULL;
    AN_REQUIRE(folder, error);
    an_problems problems = {0};
    an_folder *opened = an_folder_open(folder, false, &problems);
    an_code code = an_problems_result(&problems, error);
    if (out && opened && !problems.out_of_memory) {
        *out = make_report(opened, &problems);
        if (!*out) code = an_no_memory(error);
    }
    an_folder_free(opened);
    an_problems_free(&problems);
    return code;
}

void anneal_report_free(anneal_report *report) {
    if (!report) return;
    an_problems_free(&((full_report *)report)->problems);
    free(report);
}
