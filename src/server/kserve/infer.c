#include "server/kserve/infer.h"

#include "base/clock.h"
#include "server/compute/read_tensors.h"
#include "server/compute/write_tensors.h"
#include "server/http/charge.h"
#include "server/http/fields.h"
#include "server/http/headers.h"
#include "server/http/json_body.h"
#include "server/http/reply.h"
#include "server/kserve/fields.h"
#include "server/kserve/models.h"
#include "service/programs/evaluate.h"
#include "service/programs/lease.h"

#define JSON_LENGTH "Inference-Header-Content-Length"

/* An output that the caller asks for. */
typedef struct {
    size_t output; /* its index */
    bool binary;
} wanted_output;

typedef struct {
    an_http_slice rest; /* of the binary part */
    const an_items *offered;
    bool binary; /* for an output that does not say */
    wanted_output *wanted;
    size_t wanted_count;
} inference;

static an_code get_datatype(an_exchange *x, const json_t *object, an_type *type) {
    const char *name = "";
    AN_TRY(an_fields_text(x, object, "datatype", &name));
    for (an_dtype dtype = 0; dtype < AN_DTYPE_COUNT; dtype++) {
        if (!an_kserve_datatype(dtype) || strcmp(an_kserve_datatype(dtype), name) != 0) continue;
        type->dtype = dtype;
        return ANNEAL_OK;
    }
    return an_malformed(&x->call, "datatype",
                        "it is \"%.40s\", expected FP32, FP16, BOOL, INT8, INT16, INT32, UINT8 or UINT16", name);
}

static an_code read_input(an_exchange *x, const json_t *item, size_t index, void *user) {
    (void)index;
    an_http_slice *rest = &((inference *)user)->rest;
    const json_t *parameters, *data = an_json_given(item, "data");
    const char *name = NULL;
    an_type type = {0};
    int64_t size = -1;
    AN_TRY(an_fields_expect(x, item, "name datatype shape", "data parameters"));
    AN_TRY(an_fields_text(x, item, "name", &name));
    AN_TRY(get_datatype(x, item, &type));
    AN_TRY(an_compute_get_shape(x, item, &type));
    AN_TRY(an_kserve_parameters(x, item, "binary_data_size", &parameters));
    AN_TRY(an_in_field(&x->call, an_fields_whole(x, parameters, "binary_data_size", 0, (int64_t)rest->length, &size),
                       "parameters"));
    bool is_binary = size >= 0;
    if (is_binary == (data != NULL))
        return an_refuse(&x->call, AN_MALFORMED, "expected exactly one of: data parameters.binary_data_size");
    if (data) return an_in_field(&x->call, an_compute_read_values(x, name, &type, data, true, &x->inputs), "data");
    an_http_slice own = {rest->bytes, (size_t)size};
    *rest = (an_http_slice){rest->bytes + size, rest->length - (size_t)size};
    return an_in_field(&x->call, an_compute_read_raw(x, name, &type, own, &x->inputs), "parameters.binary_data_size");
}

static an_code read_wanted_output(an_exchange *x, const json_t *item, size_t index, void *user) {
    (void)index;
    inference *request = user;
    const json_t *parameters;
    const char *name = "";
    wanted_output w = {.binary = request->binary};
    AN_TRY(an_fields_expect(x, item, "name", "parameters"));
    AN_TRY(an_fields_text(x, item, "name", &name));
    AN_TRY(an_kserve_parameters(x, item, "binary_data", &parameters));
    AN_TRY(an_in_field(&x->call, an_fields_flag(x, parameters, "binary_data", &w.binary), "parameters"));
    while (w.output < request->offered->count && strcmp(request->offered->at[w.output].name, name) != 0) w.output++;
    if (w.output == request->offered->count)
        return an_malformed(&x->call, "name", "the model has no output \"%.130s\"", name);
    for (size_t k = 0; k < request->wanted_count; k++)
        if (request->wanted[k].output == w.output) return an_malformed(&x->call, "name", "it is asked for twice");
    request->wanted[request->wanted_count++] = w;
    return ANNEAL_OK;
}

static an_code read_parameters(an_exchange *x, const json_t *parameters, inference *request) {
    double microseconds = 0;
    AN_TRY(an_fields_number(x, parameters, "timeout", 0, &microseconds));
    if (microseconds > 0) x->call.deadline = fmin(x->call.deadline, an_now() + microseconds * 1e-6);
    return an_fields_flag(x, parameters, "binary_data_output", &request->binary);
}

static an_code read_request(an_exchange *x, inference *request) {
    double length = (double)x->body.length;
    AN_TRY(an_http_number_header(x, JSON_LENGTH, true, &length));
    if (length > (double)x->body.length)
        return an_malformed(&x->call, JSON_LENGTH, "the body has only %zu bytes", x->body.length);
    AN_TRY(an_http_json_parse(x, (size_t)length));
    AN_TRY(an_fields_expect(x, x->json, "inputs", "id parameters outputs"));
    const json_t *parameters;
    AN_TRY(an_kserve_parameters(x, x->json, "binary_data_output timeout", &parameters));
    AN_TRY(an_in_field(&x->call, read_parameters(x, parameters, request), "parameters"));
    request->rest = (an_http_slice){x->body.data + (size_t)length, x->body.length - (size_t)length};
    AN_TRY(an_fields_each(x, x->json, "inputs", read_input, request));
    if (request->rest.length)
        return an_malformed(&x->call, "body", "its last %zu bytes belong to no input", request->rest.length);
    request->wanted = an_arena_alloc(&x->arena, request->offered->count * sizeof *request->wanted);
    if (!request->wanted) return an_exchange_no_memory(x);
    AN_TRY(an_fields_each(x, x->json, "outputs", read_wanted_output, request));
    if (request->wanted_count) return ANNEAL_OK;
    request->wanted_count = request->offered->count;
    for (size_t k = 0; k < request->wanted_count; k++)
        request->wanted[k] = (wanted_output){.output = k, .binary = request->binary};
    return ANNEAL_OK;
}

static void write_output(an_exchange *x, const an_item *item, bool binary) {
    an_http_write_comma(x);
    an_http_write_open(x, an_kserve_tensor_json(item->name, &item->type));
    if (binary) {
        an_buffer_printf(&x->reply, ",\"parameters\":{\"binary_data_size\":%zu}}", item->bytes->length);
        return;
    }
    an_http_write_text(x, ",\"data\":");
    an_compute_write_values(x, item, true);
    an_http_write_text(x, "}");
}

static void write_outputs(an_exchange *x, const inference *request) {
    const wanted_output *end = request->wanted + request->wanted_count;
    bool any_binary = false;
    an_http_write_text(x, ",\"outputs\":[");
    for (const wanted_output *w = request->wanted; w < end; w++) {
        write_output(x, &x->outputs.at[w->output], w->binary);
        any_binary |= w->binary;
    }
    an_http_write_text(x, "]}");
    if (!any_binary) return;
    x->content_type = "application/octet-stream";
    an_http_add_header(x, JSON_LENGTH, "%zu", x->reply.length);
    for (const wanted_output *w = request->wanted; w < end; w++)
        if (w->binary)
            an_buffer_add(&x->reply, x->outputs.at[w->output].bytes->data, x->outputs.at[w->output].bytes->length);
}

static an_code infer(an_exchange *x, an_lease *kernel) {
    an_lease_view view = an_lease_describe(kernel);
    inference request = {.offered = view.outputs};
    const char *id = NULL;
    AN_TRY(read_request(x, &request));
    AN_TRY(an_fields_text(x, x->json, "id", &id));
    bool all_binary = true;
    for (size_t w = 0; w < request.wanted_count; w++) all_binary &= request.wanted[w].binary;
    x->call.output_weight = 1 + an_http_reply_weight(all_binary ? AN_HTTP_AS_RAW : AN_HTTP_AS_VALUES);
    AN_TRY(an_evaluate(&x->call, kernel, x->inputs.at, x->inputs.count, &x->outputs));
    an_http_write_open(x, json_pack("{s:s, s:s, s:s*, s:{s:s}}", "model_name", view.name, "model_version", "1", "id",
                                    id, "parameters", "backend", view.info->backend));
    write_outputs(x, &request);
    return ANNEAL_OK;
}

an_code an_kserve_infer(an_exchange *x) { return an_kserve_with_model(x, infer); }
