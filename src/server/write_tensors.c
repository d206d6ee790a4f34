/* write_tensors.c: elements go straight into the reply, since a tree of JSON values would take many times their size.
 */
#include <stdlib.h>

#include "base/base64.h"
#include "server/tensors.h"
#include "service/programs/reports.h"
#include "service/tensors/store.h"

/* Floats get the digits that read back as the same element. JSON has no numbers that are not finite. */
void an_write_values(an_exchange *x, const an_item *item) {
    an_dtype dtype = item->type.dtype;
    an_write_plain(x, "[");
    for (size_t i = 0, count = (size_t)an_type_elements(&item->type, 0); i < count && !x->reply.failed; i++) {
        double number = an_element_get(dtype, item->bytes->data, i);
        if (i) an_write_plain(x, ",");
        if (!isfinite(number))
            an_write_plain(x, isnan(number) ? "\"nan\"" : number < 0 ? "\"-inf\"" : "\"inf\"");
        else if (dtype == AN_BOOL && x->dialect == AN_KSERVE)
            an_write_plain(x, number != 0 ? "true" : "false");
        else if (number == 0 && signbit(number))
            an_write_plain(x, "-0.0"); /* some parsers read -0 as an integer */
        else
            an_buffer_printf(&x->reply, "%.*g", dtype == AN_FP16 ? 5 : dtype == AN_FP32 ? 9 : 10, number);
    }
    an_write_plain(x, "]");
}

void an_write_elements(an_exchange *x, const an_item *item) {
    an_write_plain(x, x->format == AN_AS_VALUES ? ",\"values\":" : ",\"data\":\"");
    if (x->format == AN_AS_VALUES)
        an_write_values(x, item);
    else
        an_base64_encode(item->bytes->data, item->bytes->length, &x->reply);
    an_write_plain(x, x->format == AN_AS_VALUES ? "}" : "\"}");
}

json_t *an_add_store_fallback(json_t *object, const an_error *fallback) {
    if (fallback->code == ANNEAL_OK) return object;
    return an_json_put(object, "fallback", json_pack("{s:s, s:s}", "from", "remote", "reason", fallback->message));
}

static an_code write_refs(an_exchange *x, const an_items *items) {
    an_stored *stored = calloc(items->count + 1, sizeof *stored);
    an_code code = stored ? ANNEAL_OK : an_exhausted(x);
    json_t *list = json_array();
    size_t kept = 0;
    an_error fallback = {0};
    while (code == ANNEAL_OK && kept < items->count) {
        const an_item *item = &items->at[kept];
        an_item nameless = {.type = item->type,
                            .bytes = item->bytes}; /* a program's names may be too long for the store */
        if ((code = an_store_put(&x->call, &nameless, 0, &stored[kept], &fallback)) != ANNEAL_OK) break;
        list = an_json_push(list, an_add_store_fallback(an_json_put(an_tensor_json(item->name, &item->type), "ref",
                                                                    json_string(stored[kept].id)),
                                                        &fallback));
        an_item_free(&stored[kept++].item);
    }
    an_write(x, list);
    while (code != ANNEAL_OK && kept)
        (void)an_store_remove(&(an_call){x->call.service, .deadline = INFINITY}, stored[--kept].id);
    if (code != ANNEAL_OK) an_error_prefix(AN_ERROR(&x->call), "the evaluation ran, but its outputs cannot be stored");
    free(stored);
    return code;
}

static an_code write_inline(an_exchange *x, const an_items *items) {
    an_write_plain(x, "[");
    for (size_t i = 0; i < items->count; i++) {
        if (i) an_write_plain(x, ",");
        an_write_open(x, an_tensor_json(items->at[i].name, &items->at[i].type));
        an_write_elements(x, &items->at[i]);
    }
    return an_write_plain(x, "]");
}

an_code an_write_outputs(an_exchange *x, const an_items *items) {
    an_write_comma(x);
    an_write_plain(x, "\"outputs\":");
    AN_TRY(x->format == AN_AS_REF ? write_refs(x, items) : write_inline(x, items));
    return an_write_plain(x, "}");
}
