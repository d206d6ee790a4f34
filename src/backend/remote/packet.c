#include "backend/remote/packet.h"

#include "ir/clone.h"
#include "mil/print.h"
#include "mil/write.h"

#define WEIGHTS "weights/weight.bin"
enum { LONGEST_HEAD = 64 << 20 };

void an_packet_begin(an_buffer *out, json_t *head) {
    an_json_write(out, head);
    an_buffer_add(out, "", 1);
}

an_code an_packet_read(const char *bytes, size_t length, an_packet *out, an_error *error) {
    *out = (an_packet){0};
    const char *end = length ? memchr(bytes, 0, an_min(length, LONGEST_HEAD)) : NULL;
    an_code code = end ? an_json_parse(bytes, (size_t)(end - bytes), JSON_ALLOW_NUL, &out->head, &(json_error_t){0})
                       : ANNEAL_INVALID;
    if (code == ANNEAL_NO_MEMORY) return an_no_memory(error);
    if (code != ANNEAL_OK) return an_fail(error, code, "a message has no head of JSON");
    out->rest = end + 1;
    out->left = length - (size_t)(out->rest - bytes);
    return ANNEAL_OK;
}

json_t *an_packet_tensor(const char *name, const an_type *type) {
    return json_pack("{s:s*, s:s, s:o}", "name", name, "dtype", an_dtype_name(type->dtype), "shape",
                     an_json_sizes(type->dims, type->rank));
}

bool an_packet_type(const json_t *description, an_type *out) {
    const json_t *shape = json_object_get(description, "shape");
    const char *dtype = json_string_value(json_object_get(description, "dtype"));
    *out = (an_type){.dtype = AN_UINT8};
    if (!dtype || !an_is_among(dtype, "fp32 fp16 bool int8 int16 int32 uint8 uint16")) return false;
    if (!json_is_array(shape) || json_array_size(shape) > AN_MAX_RANK) return false;
    out->dtype = an_dtype_find(dtype, strlen(dtype));
    for (size_t i = 0; i < json_array_size(shape); i++) {
        const json_t *size = json_array_get(shape, i);
        if (!json_is_integer(size) || json_integer_value(size) < 0 || json_integer_value(size) > INT32_MAX)
            return false;
        out->dims[out->rank++] = json_integer_value(size);
    }
    return an_type_fits(out);
}

an_code an_packet_take(an_packet *packet, const json_t *description, an_tensor *out, an_error *error) {
    out->data = packet->rest;
    if (!an_packet_type(description, &out->type) || an_type_bytes(&out->type) > packet->left)
        return an_fail(error, ANNEAL_INVALID, "a message has a tensor that is malformed, or longer than its bytes");
    packet->rest += an_type_bytes(&out->type);
    packet->left -= an_type_bytes(&out->type);
    return ANNEAL_OK;
}

static an_code print_function(const an_func *func, an_buffer *text, an_buffer *weights, an_error *error) {
    an_program *alone = an_program_new();
    if (!alone) return an_no_memory(error);
    alone->bounds = func->program->bounds;
    an_func *copy;
    an_code code = an_func_clone(func, alone, &copy, error);
    if (code == ANNEAL_OK) {
        copy->name = "main";
        alone->minor_version = func->program->minor_version;
        alone->build_info = func->program->build_info;
        alone->build_info_count = func->program->build_info_count;
        code = an_mil_merge_weights(alone, WEIGHTS, weights, error);
    }
    if (code == ANNEAL_OK) code = an_mil_print(alone, text, error);
    an_program_free(alone);
    return code;
}

an_code an_packet_of_function(const an_func *func, json_t *more, an_buffer *out, an_error *error) {
    an_buffer text = {0}, weights = {0};
    an_code code = print_function(func, &text, &weights, error);
    json_t *files = json_array();
    an_type file = {.dtype = AN_UINT8, .rank = 1, .dims = {(int64_t)weights.length}};
    if (weights.length) files = an_json_push(files, an_packet_tensor(WEIGHTS, &file));
    json_t *head = an_json_put(more, "weights", files);
    head = an_json_put(head, "mil", json_integer((json_int_t)text.length));
    an_packet_begin(out, head);
    an_buffer_add(out, text.data, text.length);
    an_buffer_add(out, weights.data, weights.length);
    an_buffer_free(&text);
    an_buffer_free(&weights);
    return code == ANNEAL_OK && out->failed ? an_no_memory(error) : code;
}
