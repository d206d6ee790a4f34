#include "backend/cpu/step/offload.h"

#include <inttypes.h>
#include <stdlib.h>

#include "backend/cpu/step/rowwise.h"

static size_t outputs_of(const an_instruction *in) {
    size_t outputs = 0;
    for (size_t i = 0; i < in->product_count; i++) outputs += in->products[i].matrix->outputs;
    return outputs;
}

/* A 16-bit matrix is read into the second half of the memory that it will fill, so that widening it from the first
 * element on never overwrites one that is yet to be read. */
an_code an_group_weights(const an_product_group *group, float *to, an_error *error) {
    for (size_t i = 0; i < group->instruction->product_count; i++) {
        const an_value *source = group->instruction->products[i].matrix->source;
        size_t count = (size_t)an_type_elements(&source->type, 0), size = an_type_bytes(&source->type);
        uint8_t *stored = (uint8_t *)(to + count) - size;
        AN_TRY(an_data_read(an_value_data(source), 0, stored, size, error));
        an_encoding encoding = an_float_encoding(source->type.dtype);
        for (size_t j = 0; j < count; j++) to[j] = an_encoding_element(encoding, stored, j);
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

/* Whether attention comes before any other product. */
static bool feeds_attention(const an_plan *plan, const an_instruction *in) {
    const an_instruction *end = plan->instructions + plan->count;
    for (in++; in < end && !an_action_multiplies(in->action); in++)
        if (in->action == AN_DO_ATTENTION) return true;
    return false;
}

/* A layer begins with the products that feed its attention. */
static size_t list_groups(const an_plan *plan, an_product_group *groups) {
    size_t count = 0;
    size_t layers = 0;
    for (const an_instruction *in = plan->instructions; in < plan->instructions + plan->count; in++) {
        if (!an_action_multiplies(in->action)) continue;
        if (layers == 0 || feeds_attention(plan, in)) layers++;
        groups[count++] = (an_product_group){.inputs = in->products[0].matrix->inputs,
                                             .outputs = outputs_of(in),
                                             .layer = layers - 1,
                                             .instruction = in};
    }
    return count;
}

static void mark_matrices(const an_instruction *in, bool offloaded) {
    if (in->table) in->table->offloaded = offloaded;
    for (size_t i = 0; i < in->product_count; i++) in->products[i].matrix->offloaded = offloaded;
}

/* The CPU keeps a matrix if it takes the short steps, or if any instruction that stays with it reads the matrix too. */
static void drop_offloaded_matrices(an_exec *exec) {
    an_plan *plan = &exec->plan;
    if (exec->offload->fewest_rows) return;
    for (const an_instruction *in = plan->instructions; in < plan->instructions + plan->count; in++)
        if (in->offload_group) mark_matrices(in, true);
    for (const an_instruction *in = plan->instructions; in < plan->instructions + plan->count; in++)
        if (!in->offload_group) mark_matrices(in, false);
    for (an_matrix **link = &plan->matrices; *link;) {
        if ((*link)->offloaded)
            *link = (*link)->next;
        else
            link = &(*link)->next;
    }
}

static void hand_over(an_exec *exec, size_t taken) {
    an_plan *plan = &exec->plan;
    size_t groups = 0;
    for (an_instruction *in = plan->instructions; in < plan->instructions + plan->count; in++) {
        if (!an_action_multiplies(in->action) || groups == taken) continue;
        groups++;
        in->offload_group = groups;
        exec->offloaded_width = an_max(exec->offloaded_width, in->products[0].matrix->inputs + outputs_of(in));
    }
    drop_offloaded_matrices(exec);
}

an_code an_offload_load(an_exec *exec, an_error *error) {
    an_product_group *groups = calloc(exec->plan.count + 1, sizeof *groups);
    if (!groups) return an_no_memory(error);
    size_t count = list_groups(&exec->plan, groups), taken = 0;
    an_code code = count ? exec->offload->load(exec->offload, groups, count, &exec->options, &taken, error)
                         : an_fail(error, ANNEAL_UNSUPPORTED, "the model has no projections");
    free(groups);
    if (code == ANNEAL_OK) hand_over(exec, taken);
    return code;
}

void an_offload_suppose(an_exec *exec) {
    for (const an_instruction *in = exec->plan.instructions; in < exec->plan.instructions + exec->plan.count; in++)
        if (an_action_multiplies(in->action))
            exec->offload->bytes += 2 * in->products[0].matrix->inputs * outputs_of(in);
    hand_over(exec, exec->plan.count);
}

/* ---- A step ---- */

static void store_row(const an_exec *exec, const an_instruction *in, size_t row, float *sums) {
    const an_row_kernels *kernels = exec->kernels->row;
    size_t start = 0;
    for (const an_product *product = in->products; product < in->products + in->product_count; product++) {
        size_t count = product->matrix->outputs;
        float *part = sums + start;
        start += count;
        if (product->bias) kernels->add(part, part, product->bias, count);
        if (in->action == AN_DO_GATED) continue;
        if (in->y.slot) {
            kernels->scale(part, part, in->scale, count);
            kernels->add(part, part, an_slot_row(exec, in->y.slot, row), count);
        }
        memcpy(an_slot_row(exec, product->out, row), part, count * sizeof *part);
    }
    if (in->action == AN_DO_GATED)
        kernels->swiglu(an_slot_row(exec, in->out, row), sums, sums + in->out->width, in->out->width);
}

an_code an_step_offloaded(an_exec *exec, const an_instruction *in, an_error *error) {
    an_offload *offload = exec->offload;
    size_t total = an_slot_rows(exec, in->x.slot), inputs = in->products[0].matrix->inputs, outputs = outputs_of(in);
    float *x = exec->offloaded, *sums = x + offload->lanes * inputs;
    for (size_t first = 0; first < total; first += offload->lanes) {
        size_t rows = an_min(offload->lanes, total - first);
        for (size_t i = 0; i < rows; i++)
            memcpy(x + i * inputs, an_operand_read(exec, &in->x, first + i, 0, inputs, exec->scratch[0].row),
                   inputs * sizeof *x);
        exec->info.calls++;
        AN_TRY(offload->multiply(offload, in->offload_group - 1, x, rows, sums, error));
        for (size_t i = 0; i < rows; i++) store_row(exec, in, first + i, sums + i * outputs);
    }
    return ANNEAL_OK;
}
