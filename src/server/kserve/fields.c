#include "server/kserve/fields.h"

#include "server/http/fields.h"

const char *an_kserve_datatype(an_dtype dtype) {
    static const char *const names[AN_DTYPE_COUNT] = {
        [AN_FP32] = "FP32",   [AN_FP16] = "FP16",   [AN_BOOL] = "BOOL",   [AN_INT8] = "INT8",
        [AN_INT16] = "INT16", [AN_INT32] = "INT32", [AN_UINT8] = "UINT8", [AN_UINT16] = "UINT16"};
    return names[dtype];
}

json_t *an_kserve_shape_json(const an_type *type) {
    json_t *shape = json_array();
    for (int i = 0; i < type->rank; i++)
        shape = an_json_push(shape, json_integer(type->dims[i] < 0 ? -1 : type->dims[i]));
    return shape;
}

json_t *an_kserve_tensor_json(const char *name, const an_type *type) {
    return json_pack("{s:s, s:s, s:o}", "name", name, "datatype", an_kserve_datatype(type->dtype), "shape",
                     an_kserve_shape_json(type));
}

an_code an_kserve_parameters(an_exchange *x, const json_t *object, const char *names, const json_t **out) {
    *out = an_json_given(object, "parameters");
    return *out ? an_in_field(&x->call, an_fields_expect(x, *out, "", names), "parameters") : ANNEAL_OK;
}
