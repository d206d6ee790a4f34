#include "backend/ane/language.h"

#include <stdio.h>
#include <stdlib.h>

#include "backend/ane/projections.h"
#include "backend/cpu/step/model.h"
#include "backend/cpu/step/supports.h"

enum { MOST_CHANNELS = 65536, WANTED_PROGRAMS = 8, FEWEST_PROMPT_ROWS = 16 };
enum { MOST_FUNCTIONS = 16 }; /* one report has a program with 17 weights refused */
#define SMALLEST_PROGRAM ((size_t)64 << 20)
#define LARGEST_PROGRAM ((size_t)900 << 20)

typedef struct {
    an_offload offload;
    an_machine_record known;
    an_projection *projections;
    size_t count;
    bool entered;
} device_part;

static void destroy(an_offload *offload) {
    device_part *part = (device_part *)offload;
    for (size_t i = 0; i < part->count; i++) {
        if (part->projections[i].function == 0) an_ane_unload(part->projections[i].program);
        an_projection_forget(&part->projections[i]);
    }
    if (part->entered) an_ane_leave();
    free(part->projections);
    free(part);
}

static an_code multiply(an_offload *offload, size_t which, const float *x, size_t rows, float *out, an_error *error) {
    return an_project(&((device_part *)offload)->projections[which], x, rows, out, error);
}

static size_t bytes_of(const an_product_group *group) { return 2 * group->inputs * group->outputs; }

/* With one function in a program, whole layers fill the budget, and the rest stay with the CPU. */
static an_code choose(const device_part *part, const an_product_group *groups, size_t count, size_t *taken,
                      an_error *error) {
    for (size_t i = 0; i < count; i++)
        if (an_max(groups[i].inputs, groups[i].outputs) > MOST_CHANNELS || bytes_of(&groups[i]) > LARGEST_PROGRAM)
            return an_fail(error, ANNEAL_UNSUPPORTED,
                           "a projection of %zu to %zu channels is too large for the Neural Engine", groups[i].inputs,
                           groups[i].outputs);
    size_t room = an_ane_room();
    *taken = part->known.several_functions || count <= room ? count : room;
    while (*taken && *taken < count && groups[*taken].layer == groups[*taken - 1].layer) --*taken;
    return *taken && room ? ANNEAL_OK
                          : an_fail(error, ANNEAL_LIMIT, "the Neural Engine has no room for another program");
}

static an_code read_projection(an_projection *projection, const an_product_group *group, an_error *error) {
    size_t size = group->inputs * group->outputs * sizeof(float);
    float *weights = an_pages_alloc(size, true);
    *projection = (an_projection){.inputs = group->inputs, .outputs = group->outputs};
    an_code code = weights ? an_group_weights(group, weights, error) : an_no_memory(error);
    if (code == ANNEAL_OK) code = an_projection_set(projection, weights, error);
    an_pages_free(weights, size);
    return code;
}

/* Loads the next program: the projections from `part->count` on that fill it. */
static an_code load_program(device_part *part, const an_product_group *groups, size_t end, size_t full,
                            an_error *error) {
    size_t first = part->count, most = part->known.several_functions ? MOST_FUNCTIONS : 1, bytes = 0;
    do {
        bytes += bytes_of(&groups[part->count]);
        part->count++;
        AN_TRY(read_projection(&part->projections[part->count - 1], &groups[part->count - 1], error));
    } while (part->count < end && part->count - first < most && bytes < full &&
             bytes + bytes_of(&groups[part->count]) <= LARGEST_PROGRAM);
    AN_TRY(an_projections_load(an_ane_route_find(part->known.ane_route), part->known.old_dialect,
                               part->projections + first, part->count - first, error));
    for (size_t i = first; i < part->count; i++) an_projection_forget(&part->projections[i]);
    part->offload.programs++;
    return ANNEAL_OK;
}

static void describe_placement(device_part *part, const an_product_group *groups, size_t count) {
    size_t layers = groups[count - 1].layer + 1, taken = groups[part->count - 1].layer + 1;
    (void)snprintf(part->offload.placement, sizeof part->offload.placement,
                   "ane: the projections of %zu of %zu layers%s; cpu: %sthe rest", taken, layers,
                   part->offload.fewest_rows ? ", in steps of 16 tokens or more" : "",
                   taken < layers ? "the other layers, which are past the device's budget of programs, and " : "");
}

static an_code load(an_offload *offload, const an_product_group *groups, size_t count,
                    const an_compile_options *options, size_t *taken, an_error *error) {
    device_part *part = (device_part *)offload;
    AN_TRY(an_ane_enter(&part->known, error));
    part->entered = true;
    AN_TRY(choose(part, groups, count, taken, error));
    part->projections = calloc(*taken, sizeof *part->projections);
    if (!part->projections) return an_no_memory(error);
    for (size_t i = 0; i < *taken; i++) offload->bytes += bytes_of(&groups[i]);
    AN_TRY(an_offload_check_limit(offload, options, error));
    while (part->count < *taken) {
        AN_TRY(
            load_program(part, groups, *taken, an_max(offload->bytes / WANTED_PROGRAMS + 1, SMALLEST_PROGRAM), error));
        if (options->progress && !options->progress(0.9 * (double)part->count / (double)*taken, options->progress_user))
            return an_fail(error, ANNEAL_CANCELLED, "the load was cancelled");
    }
    describe_placement(part, groups, count);
    return ANNEAL_OK;
}

static an_code check_weights(const an_compile_options *options, an_error *error) {
    if (options->weights == ANNEAL_WEIGHTS_EXACT) return ANNEAL_OK;
    return an_fail(error, ANNEAL_UNSUPPORTED, "the Neural Engine holds weights as fp16, not int8 or int4");
}

static an_code compile(const an_func *func, const an_compile_options *options, size_t fewest_rows, an_exec **out,
                       an_error *error) {
    *out = NULL;
    AN_TRY(check_weights(options, error));
    device_part *part = calloc(1, sizeof *part);
    if (!part) return an_no_memory(error);
    part->offload = (an_offload){
        .load = load, .multiply = multiply, .destroy = destroy, .lanes = AN_LANES, .fewest_rows = fewest_rows};
    return an_cpu_compile(func, options, &part->offload, out, error);
}

an_code an_ane_model_compile(const an_func *func, const an_compile_options *options, an_exec **out, an_error *error) {
    return compile(func, options, 0, out, error);
}

an_code an_ane_model_compile_prefill(const an_func *func, const an_compile_options *options, an_exec **out,
                                     an_error *error) {
    return compile(func, options, FEWEST_PROMPT_ROWS, out, error);
}

an_code an_ane_model_measure(const an_func *func, const an_compile_options *options, an_exec_info *out,
                             an_error *error) {
    AN_TRY(check_weights(options, error));
    return an_cpu_measure(func, options, &(an_offload){.lanes = AN_LANES}, out, error);
}

an_code an_ane_model_measure_prefill(const an_func *func, const an_compile_options *options, an_exec_info *out,
                                     an_error *error) {
    AN_TRY(check_weights(options, error));
    return an_cpu_measure(func, options, &(an_offload){.lanes = AN_LANES, .fewest_rows = FEWEST_PROMPT_ROWS}, out,
                          error);
}

bool an_ane_model_supports(const an_op *op, an_error *why_not) {
    if (op->kind != AN_OP_SCALE_BIAS) return an_plan_supports(op, why_not);
    an_error_set(why_not, ANNEAL_UNSUPPORTED, "it holds weights as fp16, and this folder's are quantised");
    return false;
}
