#include "server/compute/read_source.h"

#include "server/compute/read_tensors.h"
#include "server/http/charge.h"
#include "server/http/fields.h"

static an_code read_weights(an_exchange *x, json_t *weights, an_items *files) {
    if (weights && !json_is_object(weights))
        return an_refuse(&x->call, AN_MALFORMED, "expected an object, by file name");
    const char *name;
    const json_t *value;
    json_object_foreach(weights, name, value) {
        AN_TRY(an_in_field(&x->call, an_compute_read_file(x, name, value, files), name));
    }
    return ANNEAL_OK;
}

static an_code read_descriptor(an_exchange *x, const json_t *item, size_t index, void *descriptors) {
    an_output_descriptor *d = (an_output_descriptor *)descriptors + index;
    AN_TRY(an_fields_expect(x, item, "", "name dtype shape byte_length"));
    *d = (an_output_descriptor){
        .has_dtype = an_json_given(item, "dtype"), .has_shape = an_json_given(item, "shape"), .byte_length = -1};
    AN_TRY(an_fields_text(x, item, "name", &d->name));
    if (d->name && (!d->name[0] || strlen(d->name) > AN_LONGEST_NAME))
        return an_malformed(&x->call, "name", "expected 1 to %d bytes", AN_LONGEST_NAME);
    AN_TRY(an_compute_get_dtype(x, item, &d->type));
    AN_TRY(an_compute_get_shape(x, item, &d->type));
    return an_compute_get_byte_length(x, item, &d->byte_length);
}

an_code an_compute_read_source(an_exchange *x, const json_t *object, an_program_source *source) {
    AN_TRY(an_fields_text(x, object, "mil", &source->text));
    source->length = source->text ? strlen(source->text) : 0;
    AN_TRY(an_fields_text(x, object, "backend", &source->backend));
    AN_TRY(an_fields_text(x, object, "function", &source->function));
    AN_TRY(an_in_field(&x->call, read_weights(x, an_json_given(object, "weights"), &source->weights), "weights"));
    if (!an_json_given(object, "output_descriptors")) return ANNEAL_OK;
    source->descriptor_count = json_array_size(an_json_given(object, "output_descriptors"));
    AN_TRY(an_http_charge(x, source->descriptor_count * sizeof *source->descriptors));
    source->descriptors = an_arena_alloc(&x->arena, source->descriptor_count * sizeof *source->descriptors);
    if (!source->descriptors) return an_exchange_no_memory(x);
    return an_fields_each(x, object, "output_descriptors", read_descriptor, source->descriptors);
}
