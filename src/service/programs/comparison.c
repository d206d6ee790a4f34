#include "service/programs/comparison.h"

#include "service/core/admission.h"
#include "service/programs/lease_internal.h"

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
    return an_admission_check_room(call);
}

an_code an_comparison_make_inputs(an_call *call, an_comparison *c, const an_lease *lease) {
    const anneal_program_info *info = an_lease_info(lease);
    if (c->has_inputs) return ANNEAL_OK;
    for (size_t i = c->inputs.count; i < info->input_count; i++) {
        const char *name = info->inputs[i]->name;
        an_type type;
        void *data;
        if (!an_ports_usual_type(info->inputs[i], &type))
            return an_malformed(call, "inputs", "%.80s has no default shape, so it cannot be made up", name);
        if (an_items_bytes(&c->inputs) + an_type_bytes(&type) > call->service->settings.max_output)
            return an_refuse(call, AN_TOO_LARGE, "the input %.80s is too large to make up", name);
        AN_TRY(an_items_add_new(&c->inputs, name, &type, &data, AN_ERROR(call)));
        an_ports_invent_elements(&type, data);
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
        double b = an_element_get(found->type.dtype, reference->bytes->data, i);
        double miss = fabs(a - b);
        if (!isfinite(miss)) {
            bool same = a == b || (isnan(a) && isnan(b));
            if (!same) e.not_finite++;
            continue;
        }
        if (miss > e.worst) {
            e.worst = miss;
            e.worst_at = i;
        }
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

json_t *an_comparison_add_errors(json_t *report, const an_item *found, const an_item *reference, double tolerance,
                                 bool *agree) {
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
