#include "server/compute/write_tensors.h"

#include <stdlib.h>

#include "base/assert.h"
#include "base/base64.h"
#include "server/http/reply.h"
#include "service/core/reports.h"
#include "service/tensors/store.h"

/* Enough for a number to read back as the same element. */
static int digits_for(an_dtype dtype) {
    if (dtype == AN_FP16) return 5;
    return dtype == AN_FP32 ? 9 : 10;
}

/* JSON has no numbers that are not finite, so those are strings. */
static void write_number(an_exchange *x, double number, int digits) {
    if (isnan(number))
        an_http_write_text(x, "\"nan\"");
    else if (isinf(number))
        an_http_write_text(x, number < 0 ? "\"-inf\"" : "\"inf\"");
    else if (number == 0 && signbit(number))
        an_http_write_text(x, "-0.0"); /* some parsers read -0 as an integer */
    else
        an_buffer_printf(&x->reply, "%.*g", digits, number);
}

void an_compute_write_values(an_exchange *x, const an_item *item, bool booleans_as_words) {
    an_dtype dtype = item->type.dtype;
    size_t count = (size_t)an_type_elements(&item->type, 0);
    int digits = digits_for(dtype);
    an_http_write_text(x, "[");
    for (size_t i = 0; i < count; i++) {
        if (x->reply.failed) return;
        double number = an_element_get(dtype, item->bytes->data, i);
        if (i) an_http_write_text(x, ",");
        if (dtype == AN_BOOL && booleans_as_words)
            an_http_write_text(x, number != 0 ? "true" : "false");
        else
            write_number(x, number, digits);
    }
    an_http_write_text(x, "]");
}

void an_compute_write_elements(an_exchange *x, const an_item *item) {
    AN_ASSERT(x->format == AN_HTTP_AS_VALUES || x->format == AN_HTTP_AS_DATA);
    if (x->format == AN_HTTP_AS_VALUES) {
        an_http_write_text(x, ",\"values\":");
        an_compute_write_values(x, item, false);
        an_http_write_text(x, "}");
    } else {
        an_http_write_text(x, ",\"data\":\"");
        an_base64_encode(item->bytes->data, item->bytes->length, &x->reply);
        an_http_write_text(x, "\"}");
    }
}

json_t *an_compute_add_store_fallback(json_t *object, const an_error *fallback) {
    if (fallback->code == ANNEAL_OK) return object;
    return an_json_put(object, "fallback", json_pack("{s:s, s:s}", "from", "remote", "reason", fallback->message));
}

/* Stores one output, and adds its description to `*list`. `stored` keeps only its id. */
static an_code store_output(an_exchange *x, const an_item *item, an_stored_tensor *stored, an_error *fallback,
                            json_t **list) {
    /* A program's names may be too long for the store. */
    an_item nameless = {.type = item->type, .bytes = item->bytes};
    AN_TRY(an_tensor_store_put(&x->call, &nameless, 0, stored, fallback));
    an_item_free(&stored->item);
    json_t *tensor = an_json_put(an_report_tensor(item->name, &item->type), "ref", json_string(stored->id));
    *list = an_json_push(*list, an_compute_add_store_fallback(tensor, fallback));
    return ANNEAL_OK;
}

/* Each removal has a call of its own, since the exchange's has failed and may be past its deadline. */
static void remove_stored(an_service *service, const an_stored_tensor *stored, size_t count) {
    for (size_t i = 0; i < count; i++)
        (void)an_tensor_store_remove(&(an_call){.service = service, .deadline = INFINITY}, stored[i].id);
}

static an_code write_refs(an_exchange *x, const an_items *items) {
    an_stored_tensor *stored = calloc(items->count + 1, sizeof *stored);
    an_code code = stored ? ANNEAL_OK : an_exchange_no_memory(x);
    json_t *list = json_array();
    size_t kept = 0;
    an_error fallback = {0};
    while (code == ANNEAL_OK && kept < items->count) {
        code = store_output(x, &items->at[kept], &stored[kept], &fallback, &list);
        if (code == ANNEAL_OK) kept++;
    }
    an_http_write_json(x, list);
    if (code != ANNEAL_OK) {
        remove_stored(x->call.service, stored, kept);
        an_error_prefix(AN_ERROR(&x->call), "the evaluation ran, but its outputs cannot be stored");
    }
    free(stored);
    return code;
}

static an_code write_inline(an_exchange *x, const an_items *items) {
    an_http_write_text(x, "[");
    for (size_t i = 0; i < items->count; i++) {
        if (i) an_http_write_text(x, ",");
        an_http_write_open(x, an_report_tensor(items->at[i].name, &items->at[i].type));
        an_compute_write_elements(x, &items->at[i]);
    }
    return an_http_write_text(x, "]");
}

an_code an_compute_write_outputs(an_exchange *x, const an_items *items) {
    an_http_write_comma(x);
    an_http_write_text(x, "\"outputs\":");
    AN_TRY(x->format == AN_HTTP_AS_REF ? write_refs(x, items) : write_inline(x, items));
    return an_http_write_text(x, "}");
}
