#include "mil/decode/shapes.h"

#include <inttypes.h>
#include <string.h>

#include "base/assert.h"
#include "mil/decode/names.h"

enum { FEATURE_NAME = 1, FEATURE_TYPE = 3, TYPE_IMAGE = 4, TYPE_ARRAY = 5 };
/* An array and an image use the same numbers for their enumerated shapes and their ranges. Both list their items in
 * field 1. */
enum { ENUMERATED = 21, RANGES = 31, ITEMS = 1 };
enum { ARRAY_SHAPE = 1, IMAGE_WIDTH = 1, IMAGE_HEIGHT = 2, RANGE_LOW = 1, RANGE_HIGH = 2 };

typedef struct {
    const an_type *type;
    bool is_image; /* its last two axes are the height and the width, and the description has no others */
    an_proto message;
    an_flexible *sizes;
    an_error *error;
} feature;

static an_code wrong_rank(const feature *input, size_t count) {
    return an_fail(input->error, ANNEAL_INVALID, "the description gives %zu axes for %s", count,
                   an_type_format(input->type).text);
}

static an_code read_shape(const feature *input, an_proto message, int64_t *dims) {
    const an_type *type = input->type;
    if (input->is_image) {
        for (int i = 0; i < type->rank - 2; i++) dims[i] = type->dims[i] == AN_UNKNOWN ? 1 : type->dims[i];
        dims[type->rank - 2] = (int64_t)an_proto_integer(message, IMAGE_HEIGHT);
        dims[type->rank - 1] = (int64_t)an_proto_integer(message, IMAGE_WIDTH);
    } else {
        an_proto_numbers sizes = {.message = message, .number = ARRAY_SHAPE, .wire = AN_PROTO_VARINT};
        size_t count = 0;
        for (uint64_t size; an_proto_next_number(&sizes, &size); count++)
            if (count < AN_MAX_RANK) dims[count] = (int64_t)size;
        if (count != (size_t)type->rank) return wrong_rank(input, count);
    }
    for (int i = 0; i < type->rank; i++)
        if (dims[i] < 0 || (type->dims[i] != AN_UNKNOWN && dims[i] != type->dims[i]))
            return an_fail(input->error, ANNEAL_INVALID, "the description gives axis %d of %s the size %" PRId64, i,
                           an_type_format(type).text, dims[i]);
    return ANNEAL_OK;
}

static an_code read_choices(an_mil_decoder *decoder, const feature *input, an_proto enumerated) {
    an_flexible *sizes = input->sizes;
    AN_TRY(an_decode_alloc(decoder, an_proto_count(enumerated, ITEMS), sizeof *sizes->choices, &sizes->choices));
    for (an_proto shape; an_proto_each(&enumerated, ITEMS, &shape); sizes->choice_count++) {
        int64_t *dims = sizes->choices[sizes->choice_count];
        AN_TRY(read_shape(input, shape, dims));
        for (int i = 0; i < input->type->rank; i++) {
            if (sizes->choice_count == 0 || dims[i] < sizes->low[i]) sizes->low[i] = dims[i];
            if (sizes->choice_count == 0 || dims[i] > sizes->high[i]) sizes->high[i] = dims[i];
        }
    }
    return ANNEAL_OK;
}

/* An axis that the program fixes keeps its one size, since the program could not run with another. */
static void read_range(const feature *input, an_proto range, int axis) {
    if (input->type->dims[axis] != AN_UNKNOWN) return;
    uint64_t low = an_proto_integer(range, RANGE_LOW), high = an_proto_integer(range, RANGE_HIGH);
    input->sizes->low[axis] = low > INT64_MAX ? INT64_MAX : (int64_t)low;
    input->sizes->high[axis] = high > INT64_MAX ? -1 : (int64_t)high;
}

static an_code read_ranges(const feature *input, an_proto ranges) {
    int rank = input->type->rank;
    if (input->is_image) {
        read_range(input, an_proto_get(ranges, IMAGE_HEIGHT), rank - 2);
        read_range(input, an_proto_get(ranges, IMAGE_WIDTH), rank - 1);
        return ANNEAL_OK;
    }
    size_t count = an_proto_count(ranges, ITEMS);
    if (count != (size_t)rank) return wrong_rank(input, count);
    an_proto range;
    for (int axis = 0; an_proto_each(&ranges, ITEMS, &range); axis++) read_range(input, range, axis);
    return ANNEAL_OK;
}

/* With neither choices nor ranges, Core ML takes only the usual shape. */
static an_code read_sizes(an_mil_decoder *decoder, const feature *input) {
    an_flexible *sizes = input->sizes;
    if (input->is_image && input->type->rank < 2) return wrong_rank(input, 2);
    AN_TRY(read_shape(input, input->message, sizes->usual));
    memcpy(sizes->low, sizes->usual, sizeof sizes->low);
    memcpy(sizes->high, sizes->usual, sizeof sizes->high);
    an_proto enumerated = an_proto_get(input->message, ENUMERATED), ranges = an_proto_get(input->message, RANGES);
    if (enumerated.at)
        AN_TRY(read_choices(decoder, input, enumerated));
    else if (ranges.at)
        AN_TRY(read_ranges(input, ranges));
    for (int i = 0; i < input->type->rank; i++)
        if (sizes->usual[i] < sizes->low[i] || (sizes->high[i] >= 0 && sizes->usual[i] > sizes->high[i]))
            return an_fail(input->error, ANNEAL_INVALID,
                           "the default size %" PRId64 " of axis %d is outside its range, %" PRId64 " to %" PRId64,
                           sizes->usual[i], i, sizes->low[i], sizes->high[i]);
    return ANNEAL_OK;
}

static bool has_unknown_size(const an_type *type) {
    for (int i = 0; i < type->rank; i++)
        if (type->dims[i] == AN_UNKNOWN) return true;
    return false;
}

static an_code read_feature(an_mil_decoder *decoder, an_proto message) {
    an_func *func = decoder->func;
    AN_TRY(an_decode_name(decoder, an_proto_get(message, FEATURE_NAME), &decoder->subject));
    const an_value *value = an_scope_find(&decoder->scope, decoder->subject, strlen(decoder->subject));
    if (!value || value->op)
        return an_fail(decoder->error, ANNEAL_INVALID, "the description lists this input, but the function lacks it");
    an_proto type = an_proto_get(message, FEATURE_TYPE), image = an_proto_get(type, TYPE_IMAGE);
    feature input = {.type = &value->type,
                     .is_image = image.at != NULL,
                     .message = image.at ? image : an_proto_get(type, TYPE_ARRAY),
                     .error = decoder->error};
    if (!input.message.at || !has_unknown_size(&value->type)) return ANNEAL_OK;
    if (!func->flexible) AN_TRY(an_decode_alloc(decoder, func->input_count, sizeof(an_flexible *), &func->flexible));
    AN_TRY(an_decode_alloc(decoder, 1, sizeof *input.sizes, &input.sizes));
    AN_ASSERT(value->id < func->input_count); /* the inputs have the first ids */
    func->flexible[value->id] = input.sizes;
    return read_sizes(decoder, &input);
}

static an_code check_choices_pair_up(an_mil_decoder *decoder) {
    const an_func *func = decoder->func;
    if (!func->flexible) return ANNEAL_OK;
    size_t expected = 0;
    for (size_t i = 0; i < func->input_count; i++) {
        size_t count = func->flexible[i] ? func->flexible[i]->choice_count : 0;
        if (expected == 0) expected = count;
        if (count && count != expected)
            return an_fail(decoder->error, ANNEAL_INVALID,
                           "%.80s has %zu enumerated shapes and an earlier input has %zu, but inputs vary together",
                           func->inputs[i]->name, count, expected);
    }
    return ANNEAL_OK;
}

an_code an_decode_shapes(an_mil_decoder *decoder, an_proto description, uint32_t number) {
    for (an_proto message; an_proto_each(&description, number, &message);) {
        AN_TRY(read_feature(decoder, message));
        decoder->subject = NULL;
    }
    return check_choices_pair_up(decoder);
}
