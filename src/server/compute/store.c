#include "server/compute/store.h"

#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "base/clock.h"
#include "server/compute/read_tensors.h"
#include "server/compute/write_tensors.h"
#include "server/http/charge.h"
#include "server/http/fields.h"
#include "server/http/headers.h"
#include "server/http/json_body.h"
#include "server/http/reply.h"
#include "service/core/reports.h"
#include "service/tensors/store.h"

#define OCTETS "application/octet-stream"

static json_t *stored_json(const an_stored_tensor *stored) {
    json_t *all = an_json_put(an_report_tensor(stored->item.name, &stored->item.type), "id", json_string(stored->id));
    return an_json_put(all, "expires_in_s", json_real(fmax(stored->expires - an_now(), 0)));
}

static bool says_octets(const an_exchange *x, const char *header) {
    const char *value = an_http_header(x, header);
    return value && strncasecmp(value, OCTETS, strlen(OCTETS)) == 0;
}

/* ---- Uploading ---- */

/* Turns a parameter's text into the JSON that the same field would hold in a body. */
static an_code parse_parameter(an_exchange *x, const char *name, bool is_list) {
    const char *text = json_string_value(json_object_get(x->query, name));
    if (!text) return ANNEAL_OK;
    an_buffer source = {0};
    an_buffer_printf(&source, is_list && text[0] != '[' ? "[%s]" : "%s", text);
    json_t *value = NULL;
    size_t flags = JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL;
    an_code code =
        source.failed ? ANNEAL_NO_MEMORY : an_json_parse(source.data, source.length, flags, &value, &(json_error_t){0});
    an_buffer_free(&source);
    if (code == ANNEAL_INVALID || json_is_null(value))
        return an_malformed(&x->call, name, "expected %s", is_list ? "whole numbers between commas" : "a number");
    return json_object_set_new(x->query, name, value) == 0 ? ANNEAL_OK : an_exchange_no_memory(x);
}

/* With no dtype it is bytes, as a weight file is; with no shape it has one axis. */
static an_code read_upload(an_exchange *x) {
    const char *name = NULL;
    an_type type = {.dtype = AN_UINT8, .rank = 1};
    AN_TRY(parse_parameter(x, "shape", true));
    AN_TRY(parse_parameter(x, "ttl_s", false));
    AN_TRY(an_fields_text(x, x->query, "name", &name));
    AN_TRY(an_compute_get_dtype(x, x->query, &type));
    type.dims[0] = (int64_t)an_min(x->body.length / (an_dtype_bits(type.dtype) / 8), INT32_MAX);
    AN_TRY(an_compute_get_shape(x, x->query, &type));
    return an_in_field(&x->call,
                       an_compute_read_raw(x, name, &type, (an_http_slice){x->body.data, x->body.length}, &x->inputs),
                       "body");
}

static an_code read_document(an_exchange *x) {
    const char *stray = json_object_iter_key(json_object_iter(x->query));
    if (stray) return an_malformed(&x->call, stray, "it belongs in the body, unless that is sent as " OCTETS);
    AN_TRY(an_http_json_parse(x, x->body.length));
    AN_TRY(an_fields_expect(x, x->json, "", AN_COMPUTE_TENSOR_FIELDS " ttl_s"));
    return an_compute_read_tensor(x, x->json, &x->inputs);
}

/* curl calls a body a form unless told otherwise, so a dtype or shape also marks it as raw. */
static bool is_raw(const an_exchange *x) {
    const char *type = an_http_header(x, "Content-Type");
    if (type && strncasecmp(type, "application/json", strlen("application/json")) == 0) return false;
    return says_octets(x, "Content-Type") || an_json_given(x->query, "dtype") || an_json_given(x->query, "shape");
}

an_code an_compute_put_tensor(an_exchange *x) {
    bool raw = is_raw(x);
    double ttl = 0;
    AN_TRY(raw ? read_upload(x) : read_document(x));
    AN_TRY(an_fields_number(x, raw ? x->query : x->json, "ttl_s", 0.001, &ttl));
    an_stored_tensor stored;
    an_error fallback = {0};
    AN_TRY(an_tensor_store_put(&x->call, x->inputs.at, ttl, &stored, &fallback));
    an_http_write_json(x, an_compute_add_store_fallback(stored_json(&stored), &fallback));
    an_item_free(&stored.item);
    return ANNEAL_OK;
}

/* ---- Downloading, listing and deleting ---- */

static void write_raw(an_exchange *x, const an_item *item) {
    char shape[12 * AN_MAX_RANK + 1] = "";
    int used = 0;
    for (int i = 0; i < item->type.rank; i++)
        used += snprintf(shape + used, sizeof shape - (size_t)used, i ? ",%d" : "%d", (int)item->type.dims[i]);
    x->content_type = OCTETS;
    an_http_add_header(x, "X-Tensor-Dtype", "%s", an_dtype_name(item->type.dtype));
    an_http_add_header(x, "X-Tensor-Shape", "[%s]", shape);
    an_buffer_add(&x->reply, item->bytes->data, item->bytes->length);
}

an_code an_compute_get_tensor(an_exchange *x) {
    an_stored_tensor stored;
    AN_TRY(an_tensor_store_get(&x->call, x->name, &stored));
    if (!an_json_given(x->query, "format") && says_octets(x, "Accept")) x->format = AN_HTTP_AS_RAW;
    an_code code = an_http_charge_reply(x, stored.item.bytes->length);
    if (code == ANNEAL_OK && x->format == AN_HTTP_AS_RAW) {
        write_raw(x, &stored.item);
    } else if (code == ANNEAL_OK) {
        an_http_write_open(x, stored_json(&stored));
        an_compute_write_elements(x, &stored.item);
    }
    an_item_free(&stored.item);
    return code;
}

static void list_one(const an_stored_tensor *stored, void *x) {
    an_http_write_comma(x);
    an_http_write_json(x, stored_json(stored));
}

an_code an_compute_list_tensors(an_exchange *x) {
    an_http_write_text(x, "{\"tensors\":[");
    an_code code = an_tensor_store_each(&x->call, list_one, x);
    if (code != ANNEAL_OK && !x->call.failure.is_redis) return code;
    an_http_write_text(x, "],\"unreachable\":");
    an_http_write_json(x, code == ANNEAL_OK
                              ? json_array()
                              : json_pack("[{s:s, s:s}]", "tier", "remote", "reason", AN_ERROR(&x->call)->message));
    an_call_forget_failure(&x->call);
    return an_http_write_text(x, "}");
}

an_code an_compute_delete_tensor(an_exchange *x) {
    AN_TRY(an_tensor_store_remove(&x->call, x->name));
    return an_http_write_json(x, json_pack("{s:s, s:b}", "id", x->name, "deleted", true));
}
