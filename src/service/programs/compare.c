#include "service/programs/compare.h"

#include <stdlib.h>

#include "base/clock.h"
#include "service/core/state.h"

static const char DEMONSTRATION[] = "program(1.3) {\n"
                                    "func main<ios18>(tensor<fp16, [1, 64, 1, 32]> x) {\n"
                                    "    tensor<fp16, [1, 64, 1, 32]> gate = sigmoid(x = x);\n"
                                    "    tensor<fp16, [1, 64, 1, 32]> gated = mul(x = x, y = gate);\n"
                                    "    tensor<fp16, [1, 64, 1, 32]> residual = add(x = gated, y = x);\n"
                                    "    tensor<fp16, [1, 64, 1, 32]> y = tanh(x = residual);\n"
                                    "} -> (y);\n}\n";

an_code an_comparison_begin(an_call *call, an_comparison *c) {
    for (size_t i = 0; i < 2; i++) {
        an_choices named = {0};
        an_code code = an_choices_read(&named, c->backends[i], &call->service->registry, AN_ERROR(call));
        if (code == ANNEAL_OK && strcmp(named.items[0].name, c->backends[i]) != 0)
            code = an_refuse(call, AN_MALFORMED, "expected one backend's name, since a comparison never falls back");
        AN_TRY(an_in_item(call, code, "backends", i));
    }
    if (!c->source.text) {
        c->source.text = DEMONSTRATION;
        c->source.length = strlen(DEMONSTRATION);
    }
    return an_check_room(call);
}

an_code an_comparison_inputs(an_call *call, an_comparison *c, const an_kernel *kernel) {
    const anneal_program_info *info = &kernel->shared->program->info;
    for (size_t i = c->inputs.count; !c->has_inputs && i < info->input_count; i++) {
        const char *name = info->inputs[i]->name;
        an_type type;
        void *data;
        if (!an_usual_type(info->inputs[i], &type))
            return an_malformed(call, "inputs", "%.80s has no default shape, so it cannot be made up", name);
        if (an_items_bytes(&c->inputs) + an_type_bytes(&type) > call->service->settings.max_output)
            return an_refuse(call, AN_TOO_LARGE, "the input %.80s is too large to make up", name);
        AN_TRY(an_items_add_new(&c->inputs, name, &type, &data, AN_ERROR(call)));
        an_invent_elements(&type, data);
    }
    return ANNEAL_OK;
}

/* ---- Errors ---- */

typedef struct {
    double worst, total, squares, largest, own_squares, reference_squares, products;
    size_t count, worst_at, not_finite; /* the last counts elements that differ, with one of them not finite */
} errors;

static errors measure(const an_item *found, const an_item *reference) {
    errors e = {.count = (size_t)an_type_elements(&found->type, 0)};
    for (size_t i = 0; i < e.count; i++) {
        double a = an_element_get(found->type.dtype, found->bytes->data, i);
        double b = an_element_get(found->type.dtype, reference->bytes->data, i), miss = fabs(a - b);
        if (!isfinite(miss)) {
            e.not_finite += a != b && !(isnan(a) && isnan(b));
            continue;
        }
        if (miss > e.worst) e.worst = miss, e.worst_at = i;
        e.total += miss;
        e.squares += miss * miss;
        e.largest = fmax(e.largest, fabs(b));
        e.own_squares += a * a;
        e.reference_squares += b * b;
        e.products += a * b;
    }
    return e;
}

static json_t *ratio(double over, double under) { return under > 0 ? json_real(over / under) : json_null(); }

json_t *an_add_errors(json_t *report, const an_item *found, const an_item *reference, double tolerance, bool *agree) {
    *agree = an_type_equal(&found->type, &reference->type);
    if (!*agree)
        return an_json_put(an_json_put(report, "agree", json_false()), "reason",
                           json_sprintf("it is %s on the first backend, and %s on the second",
                                        an_type_format(&found->type).text, an_type_format(&reference->type).text));
    errors e = measure(found, reference);
    *agree = !e.not_finite && e.worst <= (an_dtype_is_float(found->type.dtype) ? tolerance * e.largest : 0);
    report = an_json_put(report, "agree", json_boolean(*agree));
    report = an_json_put(report, "max_abs_error", json_real(e.worst));
    report = an_json_put(report, "worst_index", json_integer((json_int_t)e.worst_at));
    report = an_json_put(report, "mean_abs_error", ratio(e.total, (double)e.count));
    report = an_json_put(report, "relative_error", ratio(sqrt(e.squares), sqrt(e.reference_squares)));
    report = an_json_put(report, "cosine", ratio(e.products, sqrt(e.own_squares) * sqrt(e.reference_squares)));
    return an_json_put(report, "not_finite", json_integer((json_int_t)e.not_finite));
}

/* ---- Comparing ---- */

typedef struct {
    an_kernel *kernel;
    an_items outputs; /* of the first evaluation */
    double compile_s, first_s, *times;
} side;

static an_code time_side(an_call *call, const an_comparison *c, side *s) {
    s->times = calloc((size_t)c->iterations, sizeof *s->times);
    if (!s->times) return an_no_memory(AN_ERROR(call));
    AN_TRY(an_evaluate(call, s->kernel, c->inputs.at, c->inputs.count, &s->outputs));
    s->first_s = call->evaluation_s;
    for (int64_t i = 0; i < c->iterations; i++) {
        an_items outputs = {0};
        AN_TRY(an_evaluate(call, s->kernel, c->inputs.at, c->inputs.count, &outputs));
        an_discard(call, &outputs);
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
        outputs = an_json_push(outputs, an_add_errors(json_pack("{s:s}", "name", found->name), found,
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
        an_code code = an_lease(call, &c->source, NULL, &sides[i].kernel);
        sides[i].compile_s = an_now() - began;
        if (code != ANNEAL_UNAVAILABLE) AN_TRY(code);
        if (code != ANNEAL_OK && absence.error.code == ANNEAL_OK) absence = call->failure;
    }
    call->failure = absence;
    return sides[0].kernel && sides[1].kernel ? ANNEAL_OK : ANNEAL_UNAVAILABLE;
}

an_code an_compare(an_call *call, an_comparison *c, json_t **out) {
    AN_TRY(an_comparison_begin(call, c));
    side sides[2] = {0};
    an_code code = compile_sides(call, c, sides);
    if (code == ANNEAL_OK) code = an_comparison_inputs(call, c, sides->kernel);
    for (size_t i = 0; code == ANNEAL_OK && i < 2; i++) code = time_side(call, c, &sides[i]);
    if (code == ANNEAL_OK) *out = report(c, sides);
    for (side *s = sides; s < sides + 2; s++) {
        an_kernel_release(s->kernel);
        an_items_free(&s->outputs);
        free(s->times);
    }
    return code;
}
