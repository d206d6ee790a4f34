/* comparison.h: one program on two backends, of which the second is the reference. Both start from a zero state.
 *
 * This is what compare.h and diff.h share. */
#pragma once

#include "base/json.h"
#include "service/programs/program_types.h"

typedef struct {
    an_program_source source; /* with no text, a built-in demonstration; its backend is not used */
    const char *backends[2];
    an_items inputs; /* made up, unless `has_inputs` */
    bool has_inputs;
    int64_t iterations;
    double tolerance; /* a float tensor agrees if no element is further off than this share of its largest */
} an_comparison;

/* Checks the names and the queue, and fills in the demonstration. */
an_code an_comparison_begin(an_call *call, an_comparison *comparison);
/* Makes up the inputs, unless the caller gave them or this has been done. */
an_code an_comparison_make_inputs(an_call *call, an_comparison *comparison, const an_lease *lease);
/* Adds the error figures of two tensors to `report`, and gives it back; NULL if memory ran out. */
json_t *an_comparison_add_errors(json_t *report, const an_item *found, const an_item *reference, double tolerance,
                                 bool *agree);
