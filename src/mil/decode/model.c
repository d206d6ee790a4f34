#include "mil/decode/model.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "mil/decode/body.h"
#include "mil/decode/names.h"
#include "mil/decode/shapes.h"
#include "mil/decode/values.h"

enum { MODEL_DESCRIPTION = 2, MODEL_PROGRAM = 502 };
enum { DESCRIPTION_INPUTS = 1, DESCRIPTION_FUNCTIONS = 20, DESCRIPTION_DEFAULT = 21 };
enum { DESCRIBED_NAME = 1, DESCRIBED_INPUTS = 2 };
enum { PROGRAM_VERSION = 1, PROGRAM_FUNCTIONS = 2, PROGRAM_ATTRIBUTES = 4, FUNCTION_OPSET = 2, FUNCTION_BLOCKS = 3 };
enum { VALUE_IMMEDIATE = 3, IMMEDIATE_DICT = 4, DICT_PAIRS = 1 };

/* What else a Model may hold, by ranges of field numbers. The first match counts. */
static const struct {
    uint32_t first, last;
    const char *name;
} OTHER_FORMATS[] = {
    {200, 202, "a pipeline"},
    {303, 303, "a neural network"},
    {403, 403, "a neural network"},
    {500, 500, "a neural network"},
    {302, 302, "a tree ensemble"},
    {402, 402, "a tree ensemble"},
    {300, 304, "a regressor"},
    {400, 404, "a classifier"},
    {555, 555, "a custom model"},
    {556, 556, "a linked model"},
    {600, 610, "a feature transformer"},
    {2000, 2006, "one of Apple's built-in models"},
    {200, 3000, "another kind of Core ML model"},
};

static an_code refuse_other_format(an_proto model, an_error *error) {
    for (an_proto_field field; an_proto_next(&model, &field);)
        for (size_t i = 0; i < AN_COUNT(OTHER_FORMATS); i++)
            if (field.number >= OTHER_FORMATS[i].first && field.number <= OTHER_FORMATS[i].last)
                return an_fail(error, ANNEAL_UNSUPPORTED,
                               "this is %s, not an ML program; coremltools writes one with convert_to=\"mlprogram\"",
                               OTHER_FORMATS[i].name);
    return an_fail(error, ANNEAL_INVALID, "the file holds no model: it is cut short, or is not a Core ML file");
}

static an_code decode_string(an_mil_decoder *decoder, an_proto value, const char **out) {
    an_type type;
    an_data data;
    AN_TRY(an_decode_constant(decoder, value, &type, &data));
    if (type.dtype != AN_STRING)
        return an_fail(decoder->error, ANNEAL_INVALID, "expected a string, found %s", an_type_format(&type).text);
    *out = data.bytes;
    return ANNEAL_OK;
}

static an_code decode_build_info(an_mil_decoder *decoder, an_proto message) {
    an_program *program = decoder->program;
    an_proto value = an_decode_lookup(message, PROGRAM_ATTRIBUTES, "buildInfo");
    an_proto pairs = an_proto_get(an_proto_get(value, VALUE_IMMEDIATE), IMMEDIATE_DICT);
    decoder->subject = "buildInfo";
    AN_TRY(an_decode_alloc(decoder, an_proto_count(pairs, DICT_PAIRS), sizeof(an_build_entry), &program->build_info));
    for (an_proto pair; an_proto_each(&pairs, DICT_PAIRS, &pair);) {
        an_build_entry *entry = &program->build_info[program->build_info_count++];
        AN_TRY(decode_string(decoder, an_proto_get(pair, AN_MAP_KEY), &entry->key));
        AN_TRY(decode_string(decoder, an_proto_get(pair, AN_MAP_VALUE), &entry->value));
    }
    decoder->subject = NULL;
    return ANNEAL_OK;
}

static an_code decode_function(an_mil_decoder *decoder, an_proto message) {
    static const struct {
        const char *name;
        int opset;
    } OPSETS[] = {{"CoreML5", 15}, {"CoreML6", 16}, {"CoreML7", 17}, {"CoreML8", 18}, {"CoreML9", 26}};
    const char *opset;
    AN_TRY(an_decode_name(decoder, an_proto_get(message, FUNCTION_OPSET), &opset));
    for (size_t i = 0; i < AN_COUNT(OPSETS); i++)
        if (strcmp(opset, OPSETS[i].name) == 0) decoder->func->opset = OPSETS[i].opset;
    if (!decoder->func->opset)
        return an_fail(decoder->error, ANNEAL_UNSUPPORTED, "the opset is %.80s, expected CoreML5 to CoreML9", opset);
    if (decoder->func->opset >= 18) decoder->program->minor_version = 3;
    an_proto block = an_decode_lookup(message, FUNCTION_BLOCKS, opset);
    if (!block.at) return an_fail(decoder->error, ANNEAL_INVALID, "there is no body for its opset, %s", opset);
    return an_decode_body(decoder, message, block);
}

/* What the model says of one function. */
struct description {
    an_proto message;
    uint32_t inputs; /* the number of the field that lists them */
};

typedef struct {
    an_decode_entry *entries;         /* sorted */
    struct description *descriptions; /* one for each entry */
    size_t count;
} function_list;

static int compare_name(const void *name, const void *entry) {
    return strcmp(name, ((const an_decode_entry *)entry)->name);
}

static an_code describe(an_mil_decoder *decoder, function_list *list, const char *name,
                        struct description description) {
    const an_decode_entry *entry = bsearch(name, list->entries, list->count, sizeof *entry, compare_name);
    if (!entry)
        return an_fail(decoder->error, ANNEAL_INVALID, "the description names the function %.80s, which is missing",
                       name);
    list->descriptions[entry - list->entries] = description;
    return ANNEAL_OK;
}

/* A model describes each function by name, or else only the one that it runs, which is "main". */
static an_code find_descriptions(an_mil_decoder *decoder, an_proto description, function_list *list) {
    AN_TRY(an_decode_alloc(decoder, list->count, sizeof *list->descriptions, &list->descriptions));
    an_proto named = an_proto_get(description, DESCRIPTION_DEFAULT);
    const char *name = list->count == 1 ? list->entries[0].name : "main";
    if (an_proto_length(named)) {
        AN_TRY(an_decode_name(decoder, named, &name));
        decoder->program->default_func = name;
    }
    if (an_proto_length(named) || an_proto_count(description, DESCRIPTION_INPUTS))
        AN_TRY(describe(decoder, list, name, (struct description){description, DESCRIPTION_INPUTS}));
    for (an_proto one; an_proto_each(&description, DESCRIPTION_FUNCTIONS, &one);) {
        AN_TRY(an_decode_name(decoder, an_proto_get(one, DESCRIBED_NAME), &name));
        AN_TRY(describe(decoder, list, name, (struct description){one, DESCRIBED_INPUTS}));
    }
    return ANNEAL_OK;
}

static an_code decode_functions(an_mil_decoder *decoder, an_proto message, an_proto description) {
    function_list list;
    AN_TRY(an_decode_map(decoder, message, PROGRAM_FUNCTIONS, &list.entries, &list.count));
    if (list.count == 0) return an_fail(decoder->error, ANNEAL_INVALID, "the program has no function");
    AN_TRY(find_descriptions(decoder, description, &list));
    an_func **link = &decoder->program->funcs;
    for (size_t i = 0; i < list.count; i++, link = &(*link)->next) {
        AN_TRY(an_decode_alloc(decoder, 1, sizeof **link, link));
        **link = (an_func){.name = list.entries[i].name, .program = decoder->program};
        decoder->func = *link;
        AN_TRY(decode_function(decoder, list.entries[i].value));
        AN_TRY(an_decode_shapes(decoder, list.descriptions[i].message, list.descriptions[i].inputs));
        an_scope_free(&decoder->scope);
    }
    return ANNEAL_OK;
}

static an_code decode_model(an_mil_decoder *decoder, an_proto model) {
    an_proto program = an_proto_get(model, MODEL_PROGRAM);
    if (!program.at) return refuse_other_format(model, decoder->error);
    uint64_t version = an_proto_integer(program, PROGRAM_VERSION);
    if (version != 1)
        return an_fail(decoder->error, ANNEAL_UNSUPPORTED, "the program's version is %" PRIu64 ", expected 1", version);
    AN_TRY(decode_build_info(decoder, program));
    return decode_functions(decoder, program, an_proto_get(model, MODEL_DESCRIPTION));
}

static void say_where(const an_mil_decoder *decoder) {
    if (decoder->subject) an_error_prefix(decoder->error, "%.80s", decoder->subject);
    if (decoder->operation) an_error_prefix(decoder->error, "operation %.80s", decoder->operation);
    if (decoder->func) an_error_prefix(decoder->error, "function %.80s", decoder->func->name);
}

an_code an_mil_decode(const void *bytes, size_t length, const char *path, an_program **out, an_error *error) {
    *out = NULL;
    an_mil_decoder decoder = {.program = an_program_new(), .error = error};
    if (!decoder.program) return an_no_memory(error);
    const uint8_t *fault;
    an_proto model = an_proto_open(bytes, length, &fault);
    if (path) decoder.program->path = an_arena_copy(&decoder.program->arena, path, strlen(path));
    an_code code = path && !decoder.program->path ? an_no_memory(error) : decode_model(&decoder, model);
    /* After damage every message reads as empty, so any other complaint would mislead. */
    if (fault)
        code = an_fail(error, ANNEAL_INVALID, "the file is cut short or damaged: no whole field begins at byte %td",
                       fault - (const uint8_t *)bytes);
    else if (code != ANNEAL_OK)
        say_where(&decoder);
    if (code != ANNEAL_OK && path) an_error_prefix(error, "%s", path);
    an_scope_free(&decoder.scope);
    if (code == ANNEAL_OK)
        *out = decoder.program;
    else
        an_program_free(decoder.program);
    return code;
}
