#include "backend/ane/projections.h"

#include <stdio.h>
#include <stdlib.h>

#include "backend/target.h"
#include "base/cpu_features.h"
#include "ir/builder.h"
#include "kernels/kernels.h"
#include "mil/port/port.h"

enum { TESTED_LANES = 2, BLOCK = 32 };
/* The device's sums become infinite at 2^15, even on the way. No part of a sum exceeds the product of the two vectors'
 * lengths, so each lane is scaled to keep that just under this. That also keeps small products from vanishing. */
static const float LARGEST_SUM = 16384;

static const an_kernels *kernels(void) { return an_kernels_best(an_cpu_features()); }

/* The largest power of two that keeps `size` within `limit`. */
static float gain_for(double size, double limit) {
    int exponent = 0;
    if (size > 0) (void)frexp(limit / size, &exponent);
    return ldexpf(1, (int)fmax(-120, fmin(exponent - 1, 60)));
}

static float pattern(size_t lane, size_t i) { return (float)((i + 7 * lane) * 2654435761U >> 8 & 255) / 128 - 1; }

static double dot(const float *a, const float *b, size_t count) {
    double sums[8] = {0};
    for (size_t i = 0; i < count; i += 8)
        for (size_t j = 0; j < 8 && i + j < count; j++) sums[j] += (double)a[i + j] * b[i + j];
    return sums[0] + sums[1] + sums[2] + sums[3] + sums[4] + sums[5] + sums[6] + sums[7];
}

an_code an_projection_set(an_projection *p, float *weights, an_error *error) {
    size_t k = p->inputs, n = p->outputs;
    p->halves = an_pages_alloc(n * k * sizeof *p->halves, true);
    p->expected = malloc(TESTED_LANES * (n + k) * sizeof *p->expected);
    if (!p->halves || !p->expected) return an_no_memory(error);
    float *tests = p->expected + TESTED_LANES * n;
    for (size_t i = 0; i < TESTED_LANES * k; i++) tests[i] = pattern(i / k, i % k);
    double longest = 0;
    for (size_t row = 0; row < n; row++) {
        double length = sqrt(dot(weights + row * k, weights + row * k, k));
        if (!isfinite(length)) return an_fail(error, ANNEAL_UNSUPPORTED, "a weight is not finite");
        longest = fmax(longest, length);
        for (size_t lane = 0; lane < TESTED_LANES; lane++)
            p->expected[lane * n + row] = (float)dot(weights + row * k, tests + lane * k, k);
    }
    p->gain = gain_for(longest, 64); /* well clear of fp16's subnormals */
    p->longest = (float)(longest * p->gain);
    kernels()->row->scale(weights, weights, p->gain, n * k);
    kernels()->row->to_half(p->halves, weights, n * k);
    return ANNEAL_OK;
}

void an_projection_forget(an_projection *p) {
    an_pages_free(p->halves, p->outputs * p->inputs * sizeof *p->halves);
    free(p->expected);
    p->halves = NULL;
    p->expected = NULL;
}

/* ---- Calls ---- */

/* The bytes from one channel to the next; 0 if the lanes are not a row each. */
static size_t channel_stride(const an_ane_port *port) {
    return port->sizes[AN_PORT_AXES - 1] == AN_LANES && port->sizes[1] == (size_t)port->type.dims[1] ? port->strides[1]
                                                                                                     : 0;
}

static an_code write_lanes(const an_projection *p, uint8_t *memory, const float *x, size_t rows, float *gains,
                           an_error *error) {
    const an_ane_port *port = p->program->functions[p->function].ports[AN_IN];
    const an_row_kernels *row = kernels()->row;
    if (rows < p->program->lanes_used) memset(memory, 0, p->program->block_bytes[AN_IN]);
    p->program->lanes_used = rows;
    for (size_t lane = 0; lane < rows; lane++) {
        double length = sqrt(dot(x + lane * p->inputs, x + lane * p->inputs, p->inputs));
        if (!isfinite(length)) return an_fail(error, ANNEAL_BACKEND, "the model's activations are not finite");
        gains[lane] = gain_for(length * fmaxf(p->longest, 1), LARGEST_SUM);
    }
    for (size_t start = 0, stride = channel_stride(port); start < p->inputs; start += BLOCK)
        for (size_t lane = 0, count = an_min(BLOCK, p->inputs - start); lane < rows; lane++) {
            float scaled[BLOCK];
            uint16_t halves[BLOCK];
            row->scale(scaled, x + lane * p->inputs + start, gains[lane], count);
            row->to_half(halves, scaled, count);
            for (size_t i = 0; i < count; i++) memcpy(memory + (start + i) * stride + 2 * lane, &halves[i], 2);
        }
    return ANNEAL_OK;
}

static an_code read_lanes(const an_projection *p, const uint8_t *memory, const float *gains, size_t rows, float *out,
                          an_error *error) {
    const an_kernels *set = kernels();
    bool finite = true;
    for (size_t start = 0, stride = channel_stride(p->program->functions[p->function].ports[AN_OUT]);
         start < p->outputs; start += BLOCK)
        for (size_t lane = 0, count = an_min(BLOCK, p->outputs - start); lane < rows; lane++) {
            uint16_t halves[BLOCK];
            float *to = out + lane * p->outputs + start;
            for (size_t i = 0; i < count; i++) {
                memcpy(&halves[i], memory + (start + i) * stride + 2 * lane, 2);
                finite &= an_half_is_finite(halves[i]);
            }
            set->tensor->from_half(to, halves, count);
            set->row->scale(to, to, (float)(1 / ((double)gains[lane] * p->gain)), count);
        }
    return finite ? ANNEAL_OK : an_fail(error, ANNEAL_BACKEND, "the Neural Engine gave numbers that are not finite");
}

an_code an_project(const an_projection *p, const float *x, size_t rows, float *out, an_error *error) {
    an_ane_program *program = p->program;
    float gains[AN_LANES];
    uint8_t *memory;
    AN_TRY(an_ane_map(program, AN_IN, 0, &memory, error));
    an_code code = write_lanes(p, memory, x, rows, gains, error);
    an_ane_unmap(program, AN_IN, 0);
    if (code != ANNEAL_OK) return code;
    AN_TRY(an_ane_evaluate(program, p->function, error));
    AN_TRY(an_ane_map(program, AN_OUT, 0, &memory, error));
    code = read_lanes(p, memory, gains, rows, out, error);
    an_ane_unmap(program, AN_OUT, 0);
    return code;
}

/* ---- Loading ---- */

static an_code add_function(an_program *program, const an_projection *p, size_t number, bool alone, an_error *error) {
    char function[32], input[32], output[32];
    (void)snprintf(function, sizeof function, "procedure%03zu", number);
    (void)snprintf(input, sizeof input, "in%03zu", number);
    (void)snprintf(output, sizeof output, "out%03zu", number);
    an_builder b;
    an_builder_start(&b, program, alone ? "main" : function);
    an_value *x = an_input(&b, input, AN_TENSOR(AN_FP16, 1, (int64_t)p->inputs, 1, AN_LANES));
    an_value *weight = an_const(&b, NULL, AN_TENSOR(AN_FP16, (int64_t)p->outputs, (int64_t)p->inputs, 1, 1),
                                (an_data){.bytes = p->halves});
    an_value *ones = AN_INTS(&b, 1, 1), *one = an_int(&b, 1), *none = AN_INTS(&b, 0, 0, 0, 0),
             *valid = an_string(&b, "valid");
    an_value *y = AN_EMIT(&b, AN_OP_CONV, {"dilations", ones}, {"groups", one}, {"pad", none}, {"pad_type", valid},
                          {"strides", ones}, {"weight", weight}, {"x", x});
    if (y) y->name = an_arena_copy(&program->arena, output, strlen(output));
    return y && !y->name ? an_no_memory(error) : an_builder_finish(&b, &y, 1, error);
}

/* Most mistakes on this device give plausible numbers and no error. */
static an_code check_against_cpu(const an_projection *p, an_error *error) {
    const an_ane_function *function = &p->program->functions[p->function];
    if (!channel_stride(function->ports[AN_IN]) || !channel_stride(function->ports[AN_OUT]))
        return an_fail(error, ANNEAL_BACKEND,
                       "the device lays a projection's lanes out in a way that anneal does not know");
    size_t count = TESTED_LANES * p->outputs;
    float *found = calloc(count, sizeof *found);
    an_code code = found ? an_project(p, p->expected + count, TESTED_LANES, found, error) : an_no_memory(error);
    double size = dot(p->expected, p->expected, count), miss = 0;
    for (size_t i = 0; code == ANNEAL_OK && i < count; i++) miss += pow(found[i] - p->expected[i], 2);
    free(found);
    if (code != ANNEAL_OK || miss <= 1e-4 * size) return code;
    return an_fail(error, ANNEAL_BACKEND, "the Neural Engine's results are %d%% from the CPU's",
                   (int)fmin(100 * sqrt(miss / size), 999));
}

/* What anneal writes is held to the same rules as what its users write. */
static an_code lint(const an_program *source, an_error *error) {
    an_diagnostics list = {0};
    an_lint_program(source, an_target_here(), &list);
    an_code code = an_diagnostics_result(&list, source, true, error);
    an_diagnostics_free(&list);
    return code;
}

an_code an_projections_load(const an_ane_route *route, bool old_dialect, an_projection *projections, size_t count,
                            an_error *error) {
    an_program *source = an_program_new();
    an_buffer notes = {0};
    an_code code = source ? ANNEAL_OK : an_no_memory(error);
    for (size_t i = 0; code == ANNEAL_OK && i < count; i++)
        code = add_function(source, &projections[i], i, count == 1, error);
    if (code == ANNEAL_OK)
        code = an_mil_port(source, &(an_port_options){.opset = old_dialect ? 16 : 18}, &notes, error);
    if (code == ANNEAL_OK) code = lint(source, error);
    if (code == ANNEAL_OK) code = an_ane_load(route, source, true, &projections->program, error);
    an_buffer_free(&notes);
    an_program_free(source);
    for (size_t i = 0; code == ANNEAL_OK && i < count; i++) {
        projections[i].program = projections->program;
        projections[i].function = i;
        code = check_against_cpu(&projections[i], error);
    }
    return code;
}
