#include "server/compute/read_tensors.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/base64.h"
#include "server/http/charge.h"
#include "server/http/fields.h"
#include "server/http/json_body.h"
#include "service/tensors/store.h"

an_code an_compute_get_dtype(an_exchange *x, const json_t *object, an_type *type) {
    const char *name = NULL;
    AN_TRY(an_fields_text(x, object, "dtype", &name));
    if (!name) return ANNEAL_OK;
    type->dtype = an_dtype_find(name, strlen(name));
    if (an_dtype_is_public(type->dtype)) return ANNEAL_OK;
    return an_malformed(&x->call, "dtype",
                        "it is \"%.40s\", expected fp32, fp16, bool, int8, int16, int32, uint8 or uint16", name);
}

static an_code read_size(an_exchange *x, const json_t *item, size_t axis, void *user) {
    an_type *type = user;
    if (axis == AN_MAX_RANK) return an_refuse(&x->call, AN_MALFORMED, "a tensor has at most %d axes", AN_MAX_RANK);
    type->rank = (int)axis + 1;
    return an_fields_as_whole(x, item, 0, INT32_MAX, &type->dims[axis]);
}

an_code an_compute_get_shape(an_exchange *x, const json_t *object, an_type *type) {
    if (!an_json_given(object, "shape")) return ANNEAL_OK;
    *type = (an_type){.dtype = type->dtype};
    AN_TRY(an_fields_each(x, object, "shape", read_size, type));
    return an_type_fits(type) ? ANNEAL_OK : an_malformed(&x->call, "shape", "no tensor can be that large");
}

an_code an_compute_get_byte_length(an_exchange *x, const json_t *object, int64_t *out) {
    return an_fields_whole(x, object, "byte_length", 0, (int64_t)1 << 53,
                           out); /* the most that a double holds exactly */
}

static an_code check_length(an_exchange *x, const an_type *type, size_t length) {
    if (length == an_type_bytes(type)) return ANNEAL_OK;
    return an_refuse(&x->call, AN_MALFORMED, "it has %zu bytes, but %s takes %zu", length, an_type_format(type).text,
                     an_type_bytes(type));
}

an_code an_compute_read_raw(an_exchange *x, const char *name, const an_type *type, an_http_slice bytes,
                            an_items *items) {
    void *data;
    AN_TRY(check_length(x, type, bytes.length));
    AN_TRY(an_http_charge(x, bytes.length));
    AN_TRY(an_items_add_new(items, name, type, &data, AN_ERROR(&x->call)));
    if (bytes.length) memcpy(data, bytes.bytes, bytes.length);
    return ANNEAL_OK;
}

/* ---- Numbers ---- */

static an_code read_float(an_exchange *x, const json_t *value, an_dtype dtype, void *data, size_t i) {
    const char *word = json_is_string(value) ? an_http_json_string(x, value).bytes : "";
    bool is_word = an_is_among(word, "nan inf -inf");
    if (is_word)
        an_element_set(dtype, data, i, strtod(word, NULL));
    else
        an_element_set(dtype, data, i, json_number_value(value));
    if (is_word || (json_is_number(value) && isfinite(an_element_get(dtype, data, i)))) return ANNEAL_OK;
    return an_refuse(&x->call, AN_MALFORMED, "expected a number that %s can hold, or \"nan\", \"inf\" or \"-inf\"",
                     an_dtype_name(dtype));
}

static an_code read_element(an_exchange *x, const json_t *value, an_dtype dtype, void *data, size_t i) {
    if (an_dtype_is_float(dtype)) return read_float(x, value, dtype, data, i);
    int64_t whole = json_is_true(value);
    if (dtype != AN_BOOL)
        AN_TRY(an_fields_as_whole(x, value, (int64_t)an_dtype_least(dtype), (int64_t)an_dtype_most(dtype), &whole));
    else if (!json_is_boolean(value))
        AN_TRY(an_fields_as_whole(x, value, 0, 1, &whole));
    an_element_set(dtype, data, i, (double)whole);
    return ANNEAL_OK;
}

static size_t count_leaves(const json_t *list) {
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *value = json_array_get(list, i);
        count += json_is_array(value) ? count_leaves(value) : 1;
    }
    return count;
}

/* The tensor that an array is being read into. */
typedef struct {
    an_dtype dtype;
    void *data;
    size_t count; /* of the elements so far */
    bool may_nest;
} destination;

static an_code read_leaves(an_exchange *x, const json_t *list, destination *to) {
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *value = json_array_get(list, i);
        if (to->may_nest && json_is_array(value)) {
            AN_TRY(read_leaves(x, value, to));
            continue;
        }
        an_code code = read_element(x, value, to->dtype, to->data, to->count);
        if (code != ANNEAL_OK) an_error_prefix(AN_ERROR(&x->call), "element %zu", to->count);
        AN_TRY(code);
        to->count++;
    }
    return ANNEAL_OK;
}

an_code an_compute_read_values(an_exchange *x, const char *name, const an_type *type, const json_t *list, bool may_nest,
                               an_items *items) {
    if (!json_is_array(list)) return an_refuse(&x->call, AN_MALFORMED, "expected an array");
    size_t count = may_nest ? count_leaves(list) : json_array_size(list);
    if (count != (size_t)an_type_elements(type, 0))
        return an_refuse(&x->call, AN_MALFORMED, "it has %zu items, but %s has %" PRId64 " elements", count,
                         an_type_format(type).text, an_type_elements(type, 0));
    destination to = {.dtype = type->dtype, .may_nest = may_nest};
    AN_TRY(an_items_add_new(items, name, type, &to.data, AN_ERROR(&x->call)));
    return read_leaves(x, list, &to);
}

/* ---- Base64 and references ---- */

/* The caller checks the length against the type, since a weight file has no shape. */
static an_code read_base64(an_exchange *x, const char *name, const an_type *type, const json_t *value,
                           an_items *items) {
    if (!json_is_string(value)) return an_refuse(&x->call, AN_MALFORMED, "expected a string of base64");
    an_http_slice text = an_http_json_string(x, value);
    AN_TRY(an_http_charge(x, text.length / 4 * 3));
    an_item item = {.type = *type, .bytes = an_bytes_new(text.length / 4 * 3)};
    if (!item.bytes) return an_exchange_no_memory(x);
    an_code code = an_base64_decode(text.bytes, text.length, item.bytes->data, &item.bytes->length, AN_ERROR(&x->call));
    if (code == ANNEAL_OK) code = an_items_add(items, name, &item, AN_ERROR(&x->call));
    an_item_free(&item);
    return code;
}

static an_code read_ref(an_exchange *x, const char *name, const json_t *object, an_items *items) {
    const char *id = "";
    an_stored_tensor stored;
    AN_TRY(an_fields_text(x, object, "ref", &id));
    AN_TRY(an_in_field(&x->call, an_tensor_store_get(&x->call, id, &stored), "ref"));
    an_code code = an_items_add(items, name, &stored.item, AN_ERROR(&x->call));
    an_type claimed = stored.item.type, own = claimed;
    an_item_free(&stored.item);
    AN_TRY(code);
    AN_TRY(an_compute_get_dtype(x, object, &claimed));
    AN_TRY(an_compute_get_shape(x, object, &claimed));
    if (an_type_equal(&claimed, &own)) return ANNEAL_OK;
    return an_malformed(&x->call, "ref", "it is %s, not %s", an_type_format(&own).text, an_type_format(&claimed).text);
}

static an_code read_inline(an_exchange *x, const char *name, const json_t *object, an_items *items) {
    an_type type = {0};
    if (!an_json_given(object, "dtype")) return an_malformed(&x->call, "dtype", "it is missing");
    if (!an_json_given(object, "shape")) return an_malformed(&x->call, "shape", "it is missing");
    AN_TRY(an_compute_get_dtype(x, object, &type));
    AN_TRY(an_compute_get_shape(x, object, &type));
    const json_t *values = an_json_given(object, "values");
    if (values) return an_in_field(&x->call, an_compute_read_values(x, name, &type, values, false, items), "values");
    an_code code = read_base64(x, name, &type, an_json_given(object, "data"), items);
    if (code == ANNEAL_OK) code = check_length(x, &type, items->at[items->count - 1].bytes->length);
    return an_in_field(&x->call, code, "data");
}

an_code an_compute_read_tensor(an_exchange *x, const json_t *object, an_items *items) {
    const char *name = NULL;
    int64_t length = -1;
    AN_TRY(an_fields_expect_one(x, object, "data values ref"));
    AN_TRY(an_fields_text(x, object, "name", &name));
    AN_TRY(an_compute_get_byte_length(x, object, &length));
    AN_TRY(an_json_given(object, "ref") ? read_ref(x, name, object, items) : read_inline(x, name, object, items));
    if (length < 0) return ANNEAL_OK;
    return an_in_field(&x->call, check_length(x, &items->at[items->count - 1].type, (size_t)length), "byte_length");
}

static an_code read_input(an_exchange *x, const json_t *item, size_t index, void *items) {
    (void)index;
    AN_TRY(an_fields_expect(x, item, "", AN_COMPUTE_TENSOR_FIELDS));
    return an_compute_read_tensor(x, item, items);
}

an_code an_compute_get_inputs(an_exchange *x, const json_t *object, an_items *items) {
    return an_fields_each(x, object, "inputs", read_input, items);
}

an_code an_compute_read_file(an_exchange *x, const char *name, const json_t *value, an_items *files) {
    if (!json_is_object(value)) return read_base64(x, name, &(an_type){.dtype = AN_UINT8}, value, files);
    AN_TRY(an_fields_expect(x, value, "ref", ""));
    return read_ref(x, name, value, files);
}
