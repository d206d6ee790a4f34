#include "service/programs/descriptors.h"

#include <inttypes.h>
#include <stdlib.h>

#include "service/core/table.h"
#include "service/programs/lease_internal.h"

static an_code disagreement(an_call *call, const char *name, const an_type *own, size_t claimed) {
    return an_refuse(call, AN_MALFORMED, "it describes %zu bytes, but the output %.80s is %s, which takes %zu", claimed,
                     name, an_type_format(own).text, an_type_bytes(own));
}

/* Where the program's sizes vary, the byte lengths are compared at each evaluation instead. */
static an_code apply(an_call *call, const an_output_descriptor *wanted, an_item *output) {
    an_type own = output->type, type = wanted->has_shape ? wanted->type : own;
    type.dtype = wanted->has_dtype ? wanted->type.dtype : own.dtype;
    if (!an_type_is_fixed(&type) && (type.dtype != own.dtype || wanted->byte_length >= 0))
        return an_refuse(call, AN_MALFORMED, "the output %.80s has sizes that vary, so this needs a shape",
                         output->name);
    if (an_type_is_fixed(&own) && an_type_bytes(&type) != an_type_bytes(&own))
        return disagreement(call, output->name, &own, an_type_bytes(&type));
    if (wanted->byte_length >= 0 && (size_t)wanted->byte_length != an_type_bytes(&type))
        return an_in_field(call, disagreement(call, output->name, &type, (size_t)wanted->byte_length), "byte_length");
    an_item renamed;
    AN_TRY(
        an_item_copy(&renamed, wanted->name ? wanted->name : output->name, &(an_item){.type = type}, AN_ERROR(call)));
    an_item_free(output);
    *output = renamed;
    return ANNEAL_OK;
}

/* A descriptor is for the output that it names, and otherwise for the one at its position. */
static an_code apply_all(an_call *call, const an_program_source *source, an_lease *lease, an_table *by_name,
                         bool *taken) {
    const anneal_program_info *info = an_lease_info(lease);
    an_item *outputs = lease->outputs.at;
    for (size_t i = 0; i < info->output_count; i++)
        if (!an_table_put(by_name, info->outputs[i]->name, &outputs[i])) return an_no_memory(AN_ERROR(call));
    for (size_t i = 0; i < source->descriptor_count; i++) {
        const an_output_descriptor *wanted = &source->descriptors[i];
        const an_item *named = wanted->name ? an_table_get(by_name, wanted->name) : NULL;
        size_t which = named ? (size_t)(named - outputs) : i;
        an_code code = taken[which]
                           ? an_refuse(call, AN_MALFORMED, "the output %.80s is described twice", outputs[which].name)
                           : apply(call, wanted, &outputs[which]);
        AN_TRY(an_in_item(call, code, "output_descriptors", i));
        if (wanted->name && !an_table_put(by_name, wanted->name, &outputs[which])) return an_no_memory(AN_ERROR(call));
        taken[which] = true;
    }
    return ANNEAL_OK;
}

an_code an_descriptors_apply(an_call *call, const an_program_source *source, an_lease *lease) {
    const anneal_program_info *info = an_lease_info(lease);
    for (size_t i = 0; i < info->output_count; i++)
        AN_TRY(an_items_add(&lease->outputs, info->outputs[i]->name, &(an_item){.type = an_port_type(info->outputs[i])},
                            AN_ERROR(call)));
    if (!source->descriptors) return ANNEAL_OK;
    if (source->descriptor_count != info->output_count)
        return an_malformed(call, "output_descriptors", "it has %zu items, but the function has %zu outputs",
                            source->descriptor_count, info->output_count);
    lease->described = true;
    an_table by_name = {0};
    bool *taken = calloc(info->output_count + 1, sizeof *taken);
    an_code code = taken ? apply_all(call, source, lease, &by_name, taken) : an_no_memory(AN_ERROR(call));
    an_table_free(&by_name);
    free(taken);
    return code;
}

an_code an_descriptors_read_as(an_call *call, const an_item *described, an_type *type) {
    if (!an_type_is_fixed(&described->type)) return ANNEAL_OK;
    if (an_type_bytes(&described->type) != an_type_bytes(type))
        return an_in_field(call, disagreement(call, described->name, type, an_type_bytes(&described->type)),
                           "output_descriptors");
    *type = described->type;
    return ANNEAL_OK;
}
