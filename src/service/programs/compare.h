/* compare.h: one program on two backends. The second is the reference. Both start from a zero state. */
#pragma once

#include "base/json.h"
#include "service/programs/kernels.h"

typedef struct {
    an_source source; /* with no text, a built-in demonstration; its backend is not used */
    const char *backends[2];
    an_items inputs; /* made up, unless `has_inputs` */
    bool has_inputs;
    int64_t iterations;
    double tolerance; /* a float tensor agrees if no element is further off than this share of its largest */
} an_comparison;

/* Each gives its report, as docs/compute-api.md describes it. */
an_code an_compare(an_call *call, an_comparison *comparison, json_t **out);
an_code an_diff(an_call *call, an_comparison *comparison, json_t **out);

/* ---- What the two share ---- */

/* Checks the names and the queue, and fills in the demonstration. */
an_code an_comparison_begin(an_call *call, an_comparison *comparison);
an_code an_comparison_inputs(an_call *call, an_comparison *comparison, const an_kernel *kernel);
/* Adds the error figures of two tensors to `report`, and gives it back; NULL if memory ran out. */
json_t *an_add_errors(json_t *report, const an_item *found, const an_item *reference, double tolerance, bool *agree);
