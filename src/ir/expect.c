#include "ir/expect.h"

an_code an_expect_sizes(const an_op *op, const char *name, an_type wanted, an_error *error) {
    const an_value *value = an_op_arg(op, name);
    if (!value) return ANNEAL_OK;
    wanted.dtype = value->type.dtype;
    if (an_type_compatible(&value->type, &wanted)) return ANNEAL_OK;
    return an_expect(false, op, name, an_type_format(&wanted).text, error);
}
