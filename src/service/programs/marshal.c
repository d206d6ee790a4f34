#include "service/programs/marshal.h"

#include <stdio.h>

#include "service/core/reports.h"

static json_t *describe(const an_item *items, size_t count) {
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++) list = an_json_push(list, an_packet_tensor(items[i].name, &items[i].type));
    return list;
}

static void add_bytes(an_buffer *out, const an_item *items, size_t count) {
    for (size_t i = 0; i < count; i++) an_buffer_add(out, items[i].bytes->data, items[i].bytes->length);
}

void an_marshal_items(an_buffer *out, json_t *head, const an_item *items, size_t count) {
    an_packet_begin(out, an_json_put(head, "tensors", describe(items, count)));
    add_bytes(out, items, count);
}

void an_marshal_source(an_buffer *out, json_t *head, const an_program_source *source) {
    const an_items *files = &source->weights;
    json_t *weights = json_array();
    for (size_t i = 0; i < files->count; i++) {
        an_type bytes = {.dtype = AN_UINT8, .rank = 1, .dims = {(int64_t)files->at[i].bytes->length}};
        weights = an_json_push(weights, an_packet_tensor(files->at[i].name, &bytes));
    }
    if (source->function) head = an_json_put(head, "function", json_string(source->function));
    an_packet_begin(
        out, an_json_put(an_json_put(head, "weights", weights), "mil", json_integer((json_int_t)source->length)));
    an_buffer_add(out, source->text, source->length);
    add_bytes(out, files->at, files->count);
}

static an_code unpack(an_call *call, an_packet *packet, const char *field, bool named, an_items *out) {
    const json_t *list = json_object_get(packet->head, field);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *name = json_string_value(json_object_get(json_array_get(list, i), "name"));
        an_tensor tensor;
        void *data;
        if (named && !name) return an_refuse(call, AN_MALFORMED, "a message has a weight file with no name");
        AN_TRY(an_packet_take(packet, json_array_get(list, i), &tensor, AN_ERROR(call)));
        AN_TRY(an_items_add_new(out, name, &tensor.type, &data, AN_ERROR(call)));
        memcpy(data, tensor.data, an_type_bytes(&tensor.type));
    }
    return ANNEAL_OK;
}

an_code an_unmarshal_items(an_call *call, an_packet *packet, an_items *out) {
    return unpack(call, packet, "tensors", false, out);
}

an_code an_unmarshal_source(an_call *call, an_packet *packet, an_program_source *out) {
    *out = (an_program_source){.text = packet->rest,
                               .length = (size_t)an_packet_number(packet, "mil"),
                               .backend = an_packet_text(packet, "backend"),
                               .function = an_packet_text(packet, "function")};
    if (out->length > packet->left)
        return an_refuse(call, AN_MALFORMED, "a message has a program that is longer than its bytes");
    packet->rest += out->length;
    packet->left -= out->length;
    return unpack(call, packet, "weights", true, &out->weights);
}

json_t *an_marshal_failure(const an_call *call) {
    const an_failure *f = &call->failure;
    return json_pack("{s:s, s:i, s:s, s:s, s:o}", "reason", an_reason_name(an_reason_of(f)), "code", (int)f->error.code,
                     "message", f->error.message, "field", f->field, "diagnostics",
                     an_report_diagnostics(&call->diagnostics));
}

an_code an_unmarshal_failure(an_call *call, const an_packet *packet) {
    const char *message = an_packet_text(packet, "message"), *reason = an_packet_text(packet, "reason"),
               *field = an_packet_text(packet, "field");
    if (!message) return ANNEAL_OK;
    json_int_t code = an_packet_number(packet, "code");
    an_call_forget_failure(call);
    call->failure.reason = an_reason_named(reason ? reason : "");
    call->relayed_diagnostics = json_incref(json_object_get(packet->head, "diagnostics"));
    (void)snprintf(call->failure.field, sizeof call->failure.field, "%s", field ? field : "");
    return an_fail(AN_ERROR(call), code > ANNEAL_OK && code <= ANNEAL_BACKEND ? (an_code)code : ANNEAL_BACKEND, "%s",
                   message);
}
