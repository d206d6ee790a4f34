/* kserve_infer.c: a body is JSON, and then the binary tensors in the order that it lists them. */
#include "base/clock.h"
#include "server/kserve.h"

#define JSON_LENGTH "Inference-Header-Content-Length"

typedef struct {
    size_t output;
    bool binary;
} wish;

typedef struct {
    an_span rest; /* of the binary part */
    const an_items *offered;
    bool binary; /* for an output that does not say */
    wish *wishes;
    size_t wish_count;
} inference;

static an_code get_datatype(an_exchange *x, const json_t *object, an_type *type) {
    const char *name = "";
    AN_TRY(an_get_text(x, object, "datatype", &name));
    for (type->dtype = 0; type->dtype < AN_DTYPE_COUNT; type->dtype++)
        if (an_v2_datatype(type->dtype) && strcmp(an_v2_datatype(type->dtype), name) == 0) return ANNEAL_OK;
    return an_malformed(&x->call, "datatype",
                        "it is \"%.40s\", expected FP32, FP16, BOOL, INT8, INT16, INT32, UINT8 or UINT16", name);
}

static an_code read_input(an_exchange *x, const json_t *item, size_t index, void *user) {
    (void)index;
    an_span *rest = &((inference *)user)->rest;
    const json_t *parameters, *data = an_json_given(item, "data");
    const char *name = NULL;
    an_type type = {0};
    int64_t size = -1;
    AN_TRY(an_expect_fields(x, item, "name datatype shape", "data parameters"));
    AN_TRY(an_get_text(x, item, "name", &name));
    AN_TRY(get_datatype(x, item, &type));
    AN_TRY(an_get_shape(x, item, &type));
    AN_TRY(an_v2_parameters(x, item, "binary_data_size", &parameters));
    AN_TRY(an_in_field(&x->call, an_get_whole(x, parameters, "binary_data_size", 0, (int64_t)rest->length, &size),
                       "parameters"));
    if (!data == (size < 0))
        return an_refuse(&x->call, AN_MALFORMED, "expected exactly one of: data parameters.binary_data_size");
    if (data) return an_in_field(&x->call, an_read_values(x, name, &type, data, &x->inputs), "data");
    an_span own = {rest->bytes, (size_t)size};
    *rest = (an_span){rest->bytes + size, rest->length - (size_t)size};
    return an_in_field(&x->call, an_read_raw(x, name, &type, own, &x->inputs), "parameters.binary_data_size");
}

static an_code read_wish(an_exchange *x, const json_t *item, size_t index, void *user) {
    (void)index;
    inference *i = user;
    const json_t *parameters;
    const char *name = "";
    wish w = {.binary = i->binary};
    AN_TRY(an_expect_fields(x, item, "name", "parameters"));
    AN_TRY(an_get_text(x, item, "name", &name));
    AN_TRY(an_v2_parameters(x, item, "binary_data", &parameters));
    AN_TRY(an_in_field(&x->call, an_get_flag(x, parameters, "binary_data", &w.binary), "parameters"));
    while (w.output < i->offered->count && strcmp(i->offered->at[w.output].name, name) != 0) w.output++;
    if (w.output == i->offered->count)
        return an_malformed(&x->call, "name", "the model has no output \"%.130s\"", name);
    for (size_t k = 0; k < i->wish_count; k++)
        if (i->wishes[k].output == w.output) return an_malformed(&x->call, "name", "it is asked for twice");
    i->wishes[i->wish_count++] = w;
    return ANNEAL_OK;
}

static an_code read_parameters(an_exchange *x, const json_t *parameters, inference *i) {
    double microseconds = 0;
    AN_TRY(an_get_number(x, parameters, "timeout", 0, &microseconds));
    if (microseconds > 0) x->call.deadline = fmin(x->call.deadline, an_now() + microseconds * 1e-6);
    return an_get_flag(x, parameters, "binary_data_output", &i->binary);
}

static an_code read_request(an_exchange *x, inference *i) {
    double length = (double)x->body.length;
    AN_TRY(an_number_header(x, JSON_LENGTH, true, &length));
    if (length > (double)x->body.length)
        return an_malformed(&x->call, JSON_LENGTH, "the body has only %zu bytes", x->body.length);
    AN_TRY(an_parse_body(x, (size_t)length));
    AN_TRY(an_expect_fields(x, x->json, "inputs", "id parameters outputs"));
    const json_t *parameters;
    AN_TRY(an_v2_parameters(x, x->json, "binary_data_output timeout", &parameters));
    AN_TRY(an_in_field(&x->call, read_parameters(x, parameters, i), "parameters"));
    i->rest = (an_span){x->body.data + (size_t)length, x->body.length - (size_t)length};
    AN_TRY(an_get_each(x, x->json, "inputs", read_input, i));
    if (i->rest.length) return an_malformed(&x->call, "body", "its last %zu bytes belong to no input", i->rest.length);
    if (!(i->wishes = an_arena_alloc(&x->arena, i->offered->count * sizeof *i->wishes))) return an_exhausted(x);
    AN_TRY(an_get_each(x, x->json, "outputs", read_wish, i));
    if (i->wish_count) return ANNEAL_OK;
    for (; i->wish_count < i->offered->count; i->wish_count++)
        i->wishes[i->wish_count] = (wish){i->wish_count, i->binary};
    return ANNEAL_OK;
}

static void write_output(an_exchange *x, const an_item *item, bool binary) {
    an_write_comma(x);
    an_write_open(x, an_v2_tensor_json(item->name, &item->type));
    if (binary) {
        an_buffer_printf(&x->reply, ",\"parameters\":{\"binary_data_size\":%zu}}", item->bytes->length);
        return;
    }
    an_write_plain(x, ",\"data\":");
    an_write_values(x, item);
    an_write_plain(x, "}");
}

static void write_outputs(an_exchange *x, const inference *i) {
    const wish *end = i->wishes + i->wish_count;
    bool any_binary = false;
    an_write_plain(x, ",\"outputs\":[");
    for (const wish *w = i->wishes; w < end; any_binary |= w->binary, w++)
        write_output(x, &x->outputs.at[w->output], w->binary);
    an_write_plain(x, "]}");
    if (!any_binary) return;
    x->content_type = "application/octet-stream";
    an_add_header(x, JSON_LENGTH, "%zu", x->reply.length);
    for (const wish *w = i->wishes; w < end; w++)
        if (w->binary)
            an_buffer_add(&x->reply, x->outputs.at[w->output].bytes->data, x->outputs.at[w->output].bytes->length);
}

static an_code infer(an_exchange *x, an_kernel *kernel) {
    an_kernel_view view = an_kernel_describe(kernel);
    inference i = {.offered = view.outputs};
    const char *id = NULL;
    AN_TRY(read_request(x, &i));
    AN_TRY(an_get_text(x, x->json, "id", &id));
    bool all_binary = true;
    for (size_t w = 0; w < i.wish_count; w++) all_binary &= i.wishes[w].binary;
    x->call.output_weight = 1 + an_reply_weight(all_binary ? AN_AS_RAW : AN_AS_VALUES);
    AN_TRY(an_evaluate(&x->call, kernel, x->inputs.at, x->inputs.count, &x->outputs));
    an_write_open(x, json_pack("{s:s, s:s, s:s*, s:{s:s}}", "model_name", view.name, "model_version", "1", "id", id,
                               "parameters", "backend", view.info->backend));
    write_outputs(x, &i);
    return ANNEAL_OK;
}

an_code an_v2_infer(an_exchange *x) { return an_v2_with_model(x, infer); }
