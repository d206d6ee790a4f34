#include "service/fleet/lease_record.h"

#include <stdio.h>
#include <stdlib.h>

#include "backend/remote/packet.h"
#include "service/fleet/struct_json.h"
#include "service/programs/lease.h"
#include "service/programs/lease_internal.h"

static const an_struct_field FALLBACK[] = {
    AN_FIELD(anneal_fallback, TEXT, from), AN_FIELD(anneal_fallback, TEXT, reason), {0}};
static const an_struct_field WARNING[] = {AN_FIELD(anneal_warning, TEXT, rule),
                                          AN_FIELD(anneal_warning, TEXT, message),
                                          AN_FIELD(anneal_warning, WHOLE, line),
                                          AN_FIELD(anneal_warning, WHOLE, column),
                                          {0}};
static const an_struct_field INFO[] = {AN_FIELD(anneal_program_info, TEXT, function),
                                       AN_FIELD(anneal_program_info, TEXT, backend),
                                       AN_LIST(anneal_program_info, fallbacks, fallback_count, FALLBACK),
                                       {0}};

/* ---- Writing ---- */

static json_t *port_json(const anneal_port *port) {
    an_type type = an_ports_type_of(port);
    json_t *all = an_packet_tensor(port->name, &type), *choices = json_array();
    for (size_t i = 0; i < port->choice_count; i++)
        choices = an_json_push(choices, an_json_sizes(port->choices[i], port->rank));
    all = an_json_put(all, "choices", choices);
    if (!port->least) return all;
    all = an_json_put(all, "usual", an_json_sizes(port->usual, port->rank));
    return an_json_put(an_json_put(all, "least", an_json_sizes(port->least, port->rank)), "greatest",
                       an_json_sizes(port->greatest, port->rank));
}

static json_t *ports_json(const anneal_port *const *ports, size_t count) {
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++) list = an_json_push(list, port_json(ports[i]));
    return list;
}

json_t *an_lease_record_write(const an_lease *lease) {
    an_lease_view view = an_lease_describe(lease);
    const anneal_program_info *info = view.info;
    json_t *warnings = json_array(), *told = json_array();
    for (size_t i = 0; i < info->warning_count; i++)
        warnings = an_json_push(warnings, an_struct_to_json(WARNING, info->warnings[i]));
    for (size_t i = 0; i < view.outputs->count; i++)
        told = an_json_push(told, an_packet_tensor(view.outputs->at[i].name, &view.outputs->at[i].type));
    return json_pack("{s:o, s:o, s:o, s:o, s:o, s:b, s:I, s:s}", "program", an_struct_to_json(INFO, info), "inputs",
                     ports_json(info->inputs, info->input_count), "outputs",
                     ports_json(info->outputs, info->output_count), "warnings", warnings, "told", told, "described",
                     lease->described, "bytes", (json_int_t)view.bytes, "source", lease->source.text);
}

/* ---- Reading ---- */

typedef struct {
    an_arena *arena;
    bool fine; /* false once anything is malformed, or memory has run out */
} reader;

static void *make(reader *r, size_t count, size_t size) {
    void *made = an_arena_alloc(r->arena, count * size);
    r->fine &= made != NULL;
    return made;
}

static const int64_t *read_sizes(reader *r, const json_t *list) {
    int64_t *sizes = make(r, AN_MAX_RANK, sizeof *sizes);
    if (!sizes) return NULL;
    for (size_t i = 0; i < AN_MAX_RANK; i++)
        sizes[i] = json_is_null(json_array_get(list, i)) ? -1 : json_integer_value(json_array_get(list, i));
    return sizes;
}

static const anneal_port *read_port(reader *r, const json_t *from) {
    const char *name = NULL, *dtype = NULL;
    const json_t *shape = NULL, *listed = json_object_get(from, "choices");
    anneal_port *port = make(r, 1, sizeof *port);
    const int64_t **choices = make(r, json_array_size(listed), sizeof *choices);
    r->fine &= json_unpack((json_t *)from, "{s:s, s:s, s:o}", "name", &name, "dtype", &dtype, "shape", &shape) == 0 &&
               json_array_size(shape) <= AN_MAX_RANK;
    if (!r->fine) return NULL;
    *port = (anneal_port){an_arena_copy(r->arena, name, strlen(name)),
                          an_dtype_to_public(an_dtype_find(dtype, strlen(dtype))), (int32_t)json_array_size(shape),
                          .shape = read_sizes(r, shape)};
    port->choice_count = json_array_size(listed);
    for (size_t i = 0; i < port->choice_count; i++) choices[i] = read_sizes(r, json_array_get(listed, i));
    port->choices = port->choice_count ? choices : NULL;
    if (json_object_get(from, "least")) {
        port->usual = read_sizes(r, json_object_get(from, "usual"));
        port->least = read_sizes(r, json_object_get(from, "least"));
        port->greatest = read_sizes(r, json_object_get(from, "greatest"));
    }
    r->fine &= port->name != NULL;
    return port;
}

static const anneal_port *const *read_ports(reader *r, const json_t *list, size_t *count) {
    *count = json_array_size(list);
    const anneal_port **ports = make(r, *count, sizeof *ports);
    for (size_t i = 0; r->fine && i < *count; i++) ports[i] = read_port(r, json_array_get(list, i));
    return ports;
}

static void read_program(reader *r, const json_t *record, anneal_program *program) {
    anneal_program_info *info = &program->info;
    const json_t *listed = json_object_get(record, "warnings");
    r->fine = an_struct_from_json(INFO, json_object_get(record, "program"), info, r->arena);
    info->inputs = read_ports(r, json_object_get(record, "inputs"), &info->input_count);
    info->outputs = read_ports(r, json_object_get(record, "outputs"), &info->output_count);
    program->slots = make(r, info->input_count, sizeof *program->slots);
    if (!r->fine) return;
    for (size_t i = 0; i < info->input_count; i++) program->slots[i] = i;
    info->warning_count = json_array_size(listed);
    const anneal_warning **list = make(r, info->warning_count, sizeof *list);
    anneal_warning *warnings = make(r, info->warning_count, sizeof *warnings);
    for (size_t i = 0; r->fine && i < info->warning_count; i++) {
        r->fine = an_struct_from_json(WARNING, json_array_get(listed, i), &warnings[i], r->arena);
        list[i] = &warnings[i];
    }
    info->warnings = list;
}

static void read_lease(const json_t *record, an_lease *lease, reader *r) {
    anneal_program *program = lease->compiled->program;
    size_t count;
    read_program(r, record, program);
    const anneal_port *const *told = read_ports(r, json_object_get(record, "told"), &count);
    r->fine &= count == program->info.output_count;
    for (size_t i = 0; r->fine && i < count; i++)
        r->fine = an_items_add(&lease->outputs, told[i]->name, &(an_item){.type = an_ports_type_of(told[i])}, NULL) ==
                  ANNEAL_OK;
    const char *source = json_string_value(json_object_get(record, "source"));
    (void)snprintf(lease->source.text, sizeof lease->source.text, "%s", source ? source : "");
    lease->described = json_is_true(json_object_get(record, "described"));
    lease->compiled->bytes = (uint64_t)json_integer_value(json_object_get(record, "bytes"));
}

void an_lease_record_free(an_lease *lease) {
    anneal_program_free(lease->compiled->program);
    an_items_free(&lease->outputs);
    free(lease->compiled);
    free(lease);
}

an_code an_lease_record_read(an_call *call, const json_t *record, an_lease **out) {
    *out = NULL;
    an_lease *lease = malloc(sizeof *lease);
    an_shared_program *compiled = calloc(1, sizeof *compiled);
    anneal_program *program = calloc(1, sizeof *program);
    if (!lease || !compiled || !program) {
        free(lease);
        free(compiled);
        free(program);
        return an_no_memory(AN_ERROR(call));
    }
    program->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    compiled->program = program;
    *lease = (an_lease){call->service, .holders = 1, .compiled = compiled};
    reader r = {&program->arena, true};
    read_lease(record, lease, &r);
    if (!r.fine) {
        an_lease_record_free(lease);
        return an_refuse(call, AN_ABSENT, "a kernel's record in the fleet's Redis cannot be read");
    }
    *out = lease;
    return ANNEAL_OK;
}
