#include "backend/cpu/step/offload.h"

#include <inttypes.h>
#include <stdlib.h>

#include "backend/cpu/step/exec.h"

static bool multiplies(const an_instruction *in) { return in->action == AN_DO_MATMUL || in->action == AN_DO_GATED; }

static size_t outputs_of(const an_instruction *in) {
    size_t outputs = 0;
    for (size_t i = 0; i < in->product_count; i++) outputs += in->products[i].matrix->outputs;
    return outputs;
}

/* Each matrix is read into the back of its room, and widened from the front. */
an_code an_group_weights(const an_product_group *group, float *to, an_error *error) {
    for (size_t i = 0; i < group->instruction->product_count; i++) {
        const an_value *source = group->instruction->products[i].matrix->source;
        size_t count = (size_t)an_type_elements(&source->type, 0), size = an_type_bytes(&source->type);
        uint8_t *stored = (uint8_t *)(to + count) - size;
        AN_TRY(an_data_read(an_value_data(source), 0, stored, size, error));
        for (size_t j = 0; source->type.dtype != AN_FP32 && j < count; j++) {
            uint16_t half;
            memcpy(&half, stored + 2 * j, sizeof half);
            uint32_t wide = (uint32_t)half << 16;
            if (source->type.dtype == AN_BF16) memcpy(to + j, &wide, sizeof wide);
            if (source->type.dtype == AN_FP16) to[j] = an_half_to_float(half);
        }
        to += count;
    }
    return ANNEAL_OK;
}

an_code an_offload_check_limit(const an_offload *offload, const an_compile_options *options, an_error *error) {
    if (!options->memory_limit || offload->bytes <= options->memory_limit) return ANNEAL_OK;
    return an_fail(error, ANNEAL_NO_MEMORY,
                   "the model needs over %" PRIu64 " bytes of memory, and the limit is %" PRIu64, offload->bytes,
                   options->memory_limit);
}

/* A layer begins with the products that feed its attention. */
static size_t list_groups(const an_plan *plan, an_product_group *groups) {
    size_t count = 0, attentions = 0;
    for (const an_instruction *in = plan->instructions, *end = in + plan->count; in < end; in++) {
        const an_instruction *next = in + 1;
        while (next < end && next->action == AN_DO_TURNS) next++;
        attentions += multiplies(in) && next < end && next->action == AN_DO_ATTEND;
        if (multiplies(in))
            groups[count++] =
                (an_product_group){in->products[0].matrix->inputs, outputs_of(in), an_max(attentions, 1) - 1, in};
    }
    return count;
}

/* A matrix stays with the CPU if any instruction of its own still reads it. */
static void hand_over(an_exec *exec, size_t taken) {
    an_plan *plan = &exec->plan;
    size_t group = 0;
    for (an_instruction *in = plan->instructions; in < plan->instructions + plan->count; in++) {
        in->group = multiplies(in) && group < taken ? ++group : 0;
        for (size_t i = 0; in->group && i < in->product_count; i++)
            in->products[i].matrix->elsewhere = !exec->offload->fewest_rows;
        if (in->group)
            exec->offloaded_width = an_max(exec->offloaded_width, in->products[0].matrix->inputs + outputs_of(in));
    }
    for (const an_instruction *in = plan->instructions; in < plan->instructions + plan->count; in++)
        for (size_t i = 0; !in->group && i < AN_MAX_PRODUCTS && in->products[i].matrix; i++)
            in->products[i].matrix->elsewhere = false;
    for (an_matrix **link = &plan->matrices; *link;) {
        if ((*link)->elsewhere)
            *link = (*link)->next;
        else
            link = &(*link)->next;
    }
}

an_code an_load_offload(an_exec *exec, an_error *error) {
    an_product_group *groups = calloc(exec->plan.count + 1, sizeof *groups);
    if (!groups) return an_no_memory(error);
    size_t count = list_groups(&exec->plan, groups), taken = 0;
    an_code code = count ? exec->offload->load(exec->offload, groups, count, &exec->options, &taken, error)
                         : an_fail(error, ANNEAL_UNSUPPORTED, "the model has no projections");
    free(groups);
    if (code == ANNEAL_OK) hand_over(exec, taken);
    return code;
}

an_code an_measure_offload(an_exec *exec, an_error *error) {
    (void)error;
    for (const an_instruction *in = exec->plan.instructions; in < exec->plan.instructions + exec->plan.count; in++)
        if (multiplies(in)) exec->offload->bytes += 2 * in->products[0].matrix->inputs * outputs_of(in);
    hand_over(exec, exec->plan.count);
    return ANNEAL_OK;
}

/* ---- A step ---- */

static void store_row(const an_exec *exec, const an_instruction *in, size_t row, float *sums) {
    const an_row_kernels *kernels = exec->kernels->row;
    float *part = sums;
    for (const an_product *product = in->products; product < in->products + in->product_count;
         part += product++->matrix->outputs) {
        size_t count = product->matrix->outputs;
        if (product->bias) kernels->add(part, part, product->bias, count);
        if (in->action == AN_DO_GATED) continue;
        if (in->y.slot) kernels->add(part, part, an_slot_row(exec, in->y.slot, row), count);
        memcpy(an_slot_row(exec, product->out, row), part, count * sizeof *part);
    }
    if (in->action == AN_DO_GATED)
        kernels->swiglu(an_slot_row(exec, in->out, row), sums, sums + in->out->width, in->out->width);
}

an_code an_run_offloaded(an_exec *exec, const an_instruction *in, an_error *error) {
    an_offload *offload = exec->offload;
    size_t total = an_slot_rows(exec, in->x.slot), inputs = in->products[0].matrix->inputs, outputs = outputs_of(in);
    float *x = exec->offloaded, *sums = x + offload->lanes * inputs;
    for (size_t first = 0; first < total; first += offload->lanes) {
        size_t rows = an_min(offload->lanes, total - first);
        for (size_t i = 0; i < rows; i++)
            memcpy(x + i * inputs, an_operand_read(exec, &in->x, first + i, 0, inputs, exec->scratch[0].row),
                   inputs * sizeof *x);
        exec->info.calls++;
        AN_TRY(offload->multiply(offload, in->group - 1, x, rows, sums, error));
        for (size_t i = 0; i < rows; i++) store_row(exec, in, first + i, sums + i * outputs);
    }
    return ANNEAL_OK;
}
