#include "server/compute/compare.h"

#include "server/compute/read_source.h"
#include "server/compute/read_tensors.h"
#include "server/http/fields.h"
#include "server/http/reply.h"
#include "service/programs/compare.h"
#include "service/programs/diff.h"

#define COMMON_FIELDS "mil weights function backends inputs tolerance"
enum { MOST_ITERATIONS = 10000 };

static an_code read_comparison(an_exchange *x, an_comparison *c) {
    const char **backends = NULL;
    size_t count = 0;
    AN_TRY(an_fields_texts(x, x->json, "backends", &backends, &count));
    if (backends && count != 2) return an_malformed(&x->call, "backends", "it has %zu names, expected 2", count);
    if (backends) memcpy(c->backends, backends, sizeof c->backends);
    AN_TRY(an_fields_whole(x, x->json, "iterations", 1, MOST_ITERATIONS, &c->iterations));
    AN_TRY(an_fields_number(x, x->json, "tolerance", 0, &c->tolerance));
    c->has_inputs = an_json_given(x->json, "inputs");
    AN_TRY(an_compute_get_inputs(x, x->json, &c->inputs));
    return an_compute_read_source(x, x->json, &c->source);
}

static an_code answer(an_exchange *x, const char *fields, an_code (*compare)(an_call *, an_comparison *, json_t **)) {
    AN_TRY(an_fields_expect(x, x->json, "", fields));
    an_comparison c = {.backends = {"ane", "mlx"}, .iterations = 10, .tolerance = 0.01};
    json_t *report = NULL;
    an_code code = read_comparison(x, &c);
    if (code == ANNEAL_OK) code = compare(&x->call, &c, &report);
    an_items_free(&c.inputs);
    an_items_free(&c.source.weights);
    AN_TRY(code);
    report = an_json_put(report, "backends", json_pack("[s, s]", c.backends[0], c.backends[1]));
    return an_http_write_json(x, an_json_put(report, "tolerance", json_real(c.tolerance)));
}

an_code an_compute_compare(an_exchange *x) { return answer(x, COMMON_FIELDS " iterations", an_compare); }
an_code an_compute_diff(an_exchange *x) { return answer(x, COMMON_FIELDS, an_diff); }
