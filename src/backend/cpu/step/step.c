/* step.c: checks a step and runs the plan on it. */
#include "backend/cpu/step/exec.h"
#include "base/float_mode.h"

/* A task is one panel or one head, for all the step's tokens: microseconds for one token, and milliseconds for 512. */
enum { TOKEN_TASKS_A_LOOK = 32 };

static an_code place_tokens(an_exec *exec, const an_step *step, an_error *error) {
    exec->tokens = 0;
    for (const an_span *span = step->spans; span < step->spans + step->span_count; span++) {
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

static an_code check_wanted(const an_exec *exec, const an_step *step, an_error *error) {
    if (step->logits_count > (size_t)exec->options.max_rows)
        return an_fail(error, ANNEAL_INVALID, "a step wants more than %d rows of logits", exec->options.max_rows);
    for (size_t i = 0; i < step->logits_count; i++) {
        const an_logits *asked = &step->logits[i];
        bool inside = (size_t)asked->row < exec->tokens && asked->limit > 0 && asked->limit <= exec->info.vocabulary;
        for (size_t j = 0; j < asked->also_count; j++) inside &= asked->also[j] >= 0 && asked->also[j] < asked->limit;
        if (!inside) return an_fail(error, ANNEAL_INVALID, "logits %zu name a row or an id that does not exist", i);
    }
    return ANNEAL_OK;
}

static an_code run_plan(an_exec *exec, const an_step *step, an_error *error) {
    an_watch *watch = an_pool_watch(exec->pool);
    an_watch_start(watch, step->interrupted, step->user);
    watch->task_work = exec->tokens * (AN_WORK_A_LOOK / TOKEN_TASKS_A_LOOK);
    for (size_t i = 0; i < exec->plan.count && !an_look(watch); i++) {
        const an_instruction *in = &exec->plan.instructions[i];
        if (in->group && an_slot_rows(exec, in->x.slot) >= exec->offload->fewest_rows) {
            AN_TRY(an_run_offloaded(exec, in, error));
            continue;
        }
        switch (in->action) {
        case AN_DO_MATMUL:
        case AN_DO_GATED: an_run_matmul(exec, in); break;
        case AN_DO_ATTEND: an_run_attention(exec, in); break;
        case AN_DO_HEAD: an_run_head(exec, in); break;
        default: an_run_rowwise(exec, in);
        }
    }
    return an_watch_result(watch, ANNEAL_OK, error);
}

an_code an_run_step(an_exec *exec, const an_step *step, an_error *error) {
    AN_TRY(place_tokens(exec, step, error));
    AN_TRY(check_wanted(exec, step, error));
    exec->step = step;
    /* This thread computes too, so it must round and flush as the pool's threads do. */
    fenv_t callers = an_default_float_mode();
    an_code code = run_plan(exec, step, error);
    fesetenv(&callers);
    return code;
}
