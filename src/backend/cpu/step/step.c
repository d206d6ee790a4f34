#include "backend/cpu/step/step.h"

#include "backend/cpu/step/attention.h"
#include "backend/cpu/step/general.h"
#include "backend/cpu/step/head.h"
#include "backend/cpu/step/matmul.h"
#include "backend/cpu/step/offload.h"
#include "backend/cpu/step/rowwise.h"
#include "base/assert.h"
#include "base/float_mode.h"

/* A task is one panel or one head, for all the step's tokens: microseconds for one token, and milliseconds for 512. */
enum { TOKEN_TASKS_A_LOOK = 32 };

static an_code place_tokens(an_exec *exec, const an_step *step, an_error *error) {
    exec->tokens = 0;
    for (const an_span *span = step->spans; span < step->spans + step->span_count; span++) {
        AN_ASSERT(span->pages || exec->plan.page_bytes == 0);
        if (span->count < 1 || span->position < 0 || span->count > exec->options.max_context - span->position)
            return an_fail(error, ANNEAL_INVALID, "%d tokens from position %d do not lie in the context of %d",
                           span->count, span->position, exec->options.max_context);
        if (exec->tokens + (size_t)span->count > (size_t)exec->options.max_tokens)
            return an_fail(error, ANNEAL_INVALID, "a step has more than %d tokens", exec->options.max_tokens);
        for (int32_t i = 0; i < span->count; i++) exec->positions[exec->tokens++] = span->position + i;
    }
    for (size_t i = 0; i < exec->tokens; i++)
        if ((size_t)step->tokens[i] >= exec->vocabulary_in)
            return an_fail(error, ANNEAL_INVALID, "token %d is not in the vocabulary of %zu", step->tokens[i],
                           exec->vocabulary_in);
    return ANNEAL_OK;
}

static bool names_real_ids(const an_exec *exec, const an_logits *asked) {
    int32_t vocabulary = exec->info.vocabulary;
    if (vocabulary == 0) return asked->limit == 0;
    for (size_t i = 0; i < asked->also_count; i++)
        if (asked->also[i] < 0 || asked->also[i] >= asked->limit) return false;
    return asked->limit > 0 && asked->limit <= vocabulary;
}

static an_code check_logits(const an_exec *exec, const an_step *step, an_error *error) {
    if (step->logits_count > (size_t)exec->options.max_rows)
        return an_fail(error, ANNEAL_INVALID, "a step wants more than %d rows of logits", exec->options.max_rows);
    for (size_t i = 0; i < step->logits_count; i++)
        if ((size_t)step->logits[i].row >= exec->tokens || !names_real_ids(exec, &step->logits[i]))
            return an_fail(error, ANNEAL_INVALID, "logits %zu name a row or an id that does not exist", i);
    return ANNEAL_OK;
}

/* Slots never move, so an output can be pointed at before it is computed. */
static an_code find_output(const an_exec *exec, an_step_output *asked, an_error *error) {
    for (const an_plan_output *output = exec->plan.outputs; output < exec->plan.outputs + exec->plan.output_count;
         output++) {
        if (strcmp(output->name, asked->name) != 0) continue;
        asked->values = an_slot_row(exec, output->slot, 0);
        asked->width = output->slot->width;
        asked->stride = output->slot->stride;
        return ANNEAL_OK;
    }
    return an_fail(error, ANNEAL_INVALID, "the model has no output named %s", asked->name);
}

static void answer_from_slot(const an_exec *exec, const an_slot *logits) {
    for (size_t row = 0; row < exec->step->logits_count; row++) {
        an_logits *answer = &exec->step->logits[row];
        answer->values = an_slot_row(exec, logits, row);
        answer->ids = NULL;
        answer->count = (size_t)answer->limit;
    }
}

static an_code run_instruction(an_exec *exec, const an_instruction *in, an_error *error) {
    if (in->offload_group && an_slot_rows(exec, in->x.slot) >= exec->offload->fewest_rows)
        return an_step_offloaded(exec, in, error);
    switch (in->action) {
    case AN_DO_TOKENS: an_step_tokens(exec, in); break;
    case AN_DO_POSITIONS: an_step_positions(exec, in); break;
    case AN_DO_EMBED: an_step_embed(exec, in); break;
    case AN_DO_PICK: an_step_pick(exec, in); break;
    case AN_DO_ROPE_TABLE: an_step_rope_table(exec, in); break;
    case AN_DO_READ: an_step_read(exec, in); break;
    case AN_DO_ADD: an_step_add(exec, in); break;
    case AN_DO_MUL: an_step_mul(exec, in); break;
    case AN_DO_SWIGLU: an_step_swiglu(exec, in); break;
    case AN_DO_MATMUL:
    case AN_DO_GATED: an_step_matmul(exec, in); break;
    case AN_DO_ATTENTION: an_step_attention(exec, in); break;
    case AN_DO_HEAD: an_step_head(exec, in); break;
    case AN_DO_GENERAL: return an_step_general(exec, in, error);
    }
    return ANNEAL_OK;
}

static an_code run_plan(an_exec *exec, const an_step *step, an_error *error) {
    an_watch *watch = an_pool_watch(exec->pool);
    an_watch_start(watch, step->interrupted, step->user);
    watch->task_work = exec->tokens * (AN_WATCH_INTERVAL / TOKEN_TASKS_A_LOOK);
    an_code code = ANNEAL_OK;
    for (size_t i = 0; i < exec->plan.count; i++) {
        if (code != ANNEAL_OK || an_watch_poll(watch)) break;
        code = run_instruction(exec, &exec->plan.instructions[i], error);
    }
    if (exec->plan.logits) answer_from_slot(exec, exec->plan.logits);
    return an_watch_result(watch, code, error);
}

an_code an_cpu_step(an_exec *exec, const an_step *step, an_error *error) {
    AN_TRY(place_tokens(exec, step, error));
    AN_TRY(check_logits(exec, step, error));
    for (size_t i = 0; i < step->output_count; i++) AN_TRY(find_output(exec, &step->outputs[i], error));
    exec->step = step;
    /* This thread computes too, so it must round and flush as the pool's threads do. */
    fenv_t callers = an_default_float_mode();
    an_code code = run_plan(exec, step, error);
    fesetenv(&callers);
    return code;
}
