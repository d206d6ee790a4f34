/* gate.c: the one way from a function to something that runs. */
#include "backend/backend.h"
#include "ir/passes.h"

static an_code check_support(const an_func *func, const an_backend *backend, an_error *error) {
    for (const an_op *op = func->ops; op; op = op->next) {
        an_error why_not = {0};
        if (!backend->supports(op, &why_not))
            return an_fail(error, ANNEAL_UNSUPPORTED, "the %s backend cannot run %s (%s): %s", backend->name,
                           an_op_lookup(op->kind)->name, op->result_count ? op->results[0].name : func->name,
                           why_not.message);
    }
    return ANNEAL_OK;
}

an_code an_gate_compile(an_func *func, const an_backend *backend, const an_compile_options *options, an_exec **out,
                        an_error *error) {
    *out = NULL;
    AN_TRY(an_verify(func, error));
    AN_TRY(an_pass_merge(func, error));
    AN_TRY(an_pass_fuse(func, error));
    AN_TRY(an_pass_prune(func, error));
    AN_TRY(an_verify(func, error));
    AN_TRY(check_support(func, backend, error));
    return backend->compile(func, options, out, error);
}
