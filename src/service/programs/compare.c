#include "service/programs/compare.h"

#include <stdlib.h>

#include "base/clock.h"
#include "service/programs/evaluate.h"
#include "service/programs/lease.h"
#include "service/programs/outputs.h"

typedef struct {
    an_lease *lease;
    an_items outputs; /* of the first evaluation */
    double compile_s, first_s, *times;
} side;

static an_code time_side(an_call *call, const an_comparison *c, side *s) {
    s->times = calloc((size_t)c->iterations, sizeof *s->times);
    if (!s->times) return an_no_memory(AN_ERROR(call));
    AN_TRY(an_evaluate(call, s->lease, c->inputs.at, c->inputs.count, &s->outputs));
    s->first_s = call->evaluation_s;
    for (int64_t i = 0; i < c->iterations; i++) {
        an_items outputs = {0};
        AN_TRY(an_evaluate(call, s->lease, c->inputs.at, c->inputs.count, &outputs));
        an_outputs_discard(call, &outputs);
        s->times[i] = call->evaluation_s;
    }
    an_sort_times(s->times, (size_t)c->iterations);
    return ANNEAL_OK;
}

static json_t *report(const an_comparison *c, const side sides[2]) {
    json_t *timings = json_array(), *outputs = json_array();
    bool all = true;
    for (size_t i = 0; i < 2; i++)
        timings = an_json_push(timings, json_pack("{s:s, s:f, s:f, s:f, s:f}", "backend", c->backends[i], "compile_s",
                                                  sides[i].compile_s, "first_s", sides[i].first_s, "median_s",
                                                  sides[i].times[c->iterations / 2], "best_s", sides[i].times[0]));
    for (size_t i = 0; i < sides->outputs.count; i++) {
        const an_item *found = &sides[0].outputs.at[i];
        bool agree;
        outputs = an_json_push(outputs, an_comparison_add_errors(json_pack("{s:s}", "name", found->name), found,
                                                                 &sides[1].outputs.at[i], c->tolerance, &agree));
        all &= agree;
    }
    return json_pack("{s:b, s:I, s:o, s:o}", "agree", all, "iterations", (json_int_t)c->iterations, "timings", timings,
                     "outputs", outputs);
}

/* A program that either backend's rules refuse is refused, even if the other backend is absent. */
static an_code compile_sides(an_call *call, an_comparison *c, side sides[2]) {
    an_failure absence = {0};
    for (size_t i = 0; i < 2; i++) {
        double began = an_now();
        c->source.backend = c->backends[i];
        an_code code = an_lease_new(call, &c->source, NULL, &sides[i].lease);
        sides[i].compile_s = an_now() - began;
        if (code != ANNEAL_UNAVAILABLE) AN_TRY(code);
        if (code != ANNEAL_OK && absence.error.code == ANNEAL_OK) absence = call->failure;
    }
    call->failure = absence;
    return sides[0].lease && sides[1].lease ? ANNEAL_OK : ANNEAL_UNAVAILABLE;
}

an_code an_compare(an_call *call, an_comparison *c, json_t **out) {
    AN_TRY(an_comparison_begin(call, c));
    side sides[2] = {0};
    an_code code = compile_sides(call, c, sides);
    if (code == ANNEAL_OK) code = an_comparison_make_inputs(call, c, sides->lease);
    for (size_t i = 0; code == ANNEAL_OK && i < 2; i++) code = time_side(call, c, &sides[i]);
    if (code == ANNEAL_OK) *out = report(c, sides);
    for (side *s = sides; s < sides + 2; s++) {
        an_lease_release(s->lease);
        an_items_free(&s->outputs);
        free(s->times);
    }
    return code;
}
