#include "ir/pass_prune.h"

#include <stdlib.h>

static bool needed(const an_op *op, const size_t *uses) {
    for (size_t i = 0; i < op->result_count; i++)
        if (uses[op->results[i].id]) return true;
    return an_op_is(op->kind, AN_WRITES_STATE) || op->blocks; /* a block may write a state */
}

an_code an_pass_prune(an_func *func, an_error *error) {
    size_t *uses = an_count_uses(func);
    if (!uses) return an_no_memory(error);
    /* Going from last to first, one sweep also catches what only dead operations used. */
    an_op *reversed = NULL, *next;
    for (an_op *op = func->ops; op; op = next) {
        next = op->next;
        op->next = reversed;
        reversed = op;
    }
    func->ops = NULL;
    for (an_op *op = reversed; op; op = next) {
        next = op->next;
        if (needed(op, uses)) {
            op->next = func->ops;
            func->ops = op;
        } else {
            for (size_t i = 0; i < op->arg_count; i++) uses[op->args[i].value->id]--;
        }
    }
    free(uses);
    return ANNEAL_OK;
}
