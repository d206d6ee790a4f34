#include "mil/parse/values.h"

#include <inttypes.h>

#include "mil/parse/numbers.h"

enum { MOST_SYMBOLS = 1000 };

static an_dtype parse_dtype(an_mil_parser *p, an_mil_word word) {
    an_dtype dtype = an_dtype_find(word.text, word.length);
    if (dtype != AN_DTYPE_COUNT) return dtype;
    if (an_mil_word_is(word, "list") || an_mil_word_is(word, "tuple") || an_mil_word_is(word, "dict"))
        an_parse_fail(p, word.place, ANNEAL_UNSUPPORTED, "a %.*s is not supported here, only tensors",
                      an_mil_word_shown(word), word.text);
    an_parse_fail(p, word.place, ANNEAL_INVALID, "expected a type, found '%.*s'", an_mil_word_shown(word), word.text);
    return AN_FP32;
}

/* anneal's own: s0, s1 and so on are sizes that vary, and are equal wherever the same one stands. */
static int64_t parse_symbol(an_mil_parser *p) {
    an_place place = an_parse_place(p);
    an_parse_move(p, p->at + 1);
    uint64_t index = an_parse_integer(p, AN_UINT64);
    if (index < MOST_SYMBOLS) return AN_SYMBOL(index);
    an_parse_fail(p, place, ANNEAL_LIMIT, "the last symbol is s%d", MOST_SYMBOLS - 1);
    return AN_UNKNOWN;
}

static int64_t parse_dim(an_mil_parser *p) {
    if (p->at[0] == 's' && p->at[1] >= '0' && p->at[1] <= '9') return parse_symbol(p);
    if (an_parse_take(p, '?')) return AN_UNKNOWN;
    if (*p->at < '0' || *p->at > '9') an_parse_wanted(p, "a size or '?'");
    return (int64_t)an_min(an_parse_integer(p, AN_UINT64), INT64_MAX);
}

static an_type parse_tensor_type(an_mil_parser *p, an_mil_word first) {
    if (!an_mil_word_is(first, "tensor")) return (an_type){.dtype = parse_dtype(p, first)};
    an_parse_expect(p, '<');
    an_type type = {.dtype = parse_dtype(p, an_parse_word(p, "an element type"))};
    an_parse_expect(p, ',');
    an_parse_expect(p, '[');
    while (an_parse_more(p, ']', (size_t)type.rank)) {
        if (type.rank < AN_MAX_RANK)
            type.dims[type.rank++] = parse_dim(p);
        else
            an_parse_fail(p, first.place, ANNEAL_LIMIT, "a tensor may have at most %d axes", AN_MAX_RANK);
    }
    an_parse_expect(p, '>');
    if (!an_type_fits(&type))
        an_parse_fail(p, first.place, ANNEAL_LIMIT, "%s is too large", an_type_format(&type).text);
    return an_parse_ok(p) ? type : (an_type){0};
}

/* anneal's own: what a state keeps. */
static void parse_state_kind(an_mil_parser *p, an_type *type) {
    an_mil_word word = an_parse_word(p, "paged, window or recurrent");
    int kind = 0;
    while (kind < AN_STATE_KIND_COUNT && !an_mil_word_is(word, an_state_kind_name((an_state_kind)kind))) kind++;
    if (kind == AN_STATE_KIND_COUNT) {
        an_parse_fail(p, word.place, ANNEAL_INVALID, "expected paged, window or recurrent, found '%.*s'",
                      an_mil_word_shown(word), word.text);
        return;
    }
    type->state_kind = (uint8_t)kind;
    if (kind != AN_STATE_WINDOW) return;
    an_parse_expect(p, '(');
    type->window = (int32_t)an_parse_integer(p, AN_INT32);
    if (type->window < 1) an_parse_fail(p, word.place, ANNEAL_INVALID, "a window must hold at least one position");
    an_parse_expect(p, ')');
}

an_type an_parse_type(an_mil_parser *p, an_mil_word first) {
    if (!an_mil_word_is(first, "state")) return parse_tensor_type(p, first);
    an_parse_expect(p, '<');
    an_type type = parse_tensor_type(p, an_parse_word(p, "a type"));
    if (an_parse_take(p, ',')) parse_state_kind(p, &type);
    an_parse_expect(p, '>');
    type.state = true;
    return type;
}

static void parse_element(an_mil_parser *p, an_dtype dtype, uint8_t *bytes, size_t i) {
    if (an_dtype_is_float(dtype)) {
        an_element_set(dtype, bytes, i, an_parse_real(p));
    } else if (dtype == AN_BOOL) {
        bytes[i] = *p->at == 't';
        if (*p->at != 't' && *p->at != 'f') an_parse_wanted(p, "true or false");
        an_parse_keyword(p, bytes[i] ? "true" : "false");
    } else {
        uint64_t bits = an_parse_integer(p, dtype);
        size_t size = an_dtype_bits(dtype) / 8;
        if (size)
            memcpy(bytes + i * size, &bits, size);
        else
            an_element_set(dtype, bytes, i, (double)(int64_t)bits);
    }
}

/* Lists nest as deep as the rank, and no deeper. A tensor with no elements may also be just "[]". */
static void parse_elements(an_mil_parser *p, const an_type *type, int axis, uint8_t *bytes, size_t *count) {
    if (axis == type->rank) {
        parse_element(p, type->dtype, bytes, *count);
        *count += 1;
        return;
    }
    an_place place = an_parse_place(p);
    an_parse_expect(p, '[');
    int64_t items = 0;
    for (; an_parse_more(p, ']', (size_t)items) && items < type->dims[axis] + 1; items++) {
        if (items < type->dims[axis])
            parse_elements(p, type, axis + 1, bytes, count);
        else
            an_parse_fail(p, place, ANNEAL_INVALID, "this list has more than the %" PRId64 " items that %s needs",
                          items, an_type_format(type).text);
    }
    if (items != type->dims[axis] && (items || an_type_elements(type, 0)))
        an_parse_fail(p, place, ANNEAL_INVALID, "this list has %" PRId64 " items, and %s needs %" PRId64, items,
                      an_type_format(type).text, type->dims[axis]);
}

static const void *parse_literal(an_mil_parser *p, const an_type *type, an_place place) {
    if (type->dtype == AN_STRING && type->rank)
        an_parse_fail(p, place, ANNEAL_UNSUPPORTED, "a tensor of strings is not supported");
    if (type->dtype == AN_STRING) return an_parse_string(p);
    /* Checked first, so that a short text cannot ask for much memory. */
    if (an_type_elements(type, 0) > p->end - p->at)
        an_parse_fail(p, place, ANNEAL_INVALID, "the text ends before the %" PRId64 " elements of %s",
                      an_type_elements(type, 0), an_type_format(type).text);
    uint8_t *bytes = an_parse_keep(p, NULL, an_type_bytes(type) + 1);
    size_t count = 0;
    if (bytes) parse_elements(p, type, 0, bytes, &count);
    return bytes;
}

/* "NAME = TYPE(", for a field of BLOBFILE. Says whether it is the path. */
static bool open_blob_field(an_mil_parser *p) {
    an_mil_word name = an_parse_word(p, "path or offset");
    bool is_path = an_mil_word_is(name, "path");
    an_parse_expect(p, '=');
    an_type type = an_parse_type(p, an_parse_word(p, "a type"));
    bool fits = is_path ? type.dtype == AN_STRING : an_mil_word_is(name, "offset") && an_dtype_is_integer(type.dtype);
    if (type.rank || !fits)
        an_parse_fail(p, name.place, ANNEAL_INVALID, "BLOBFILE takes a string, path, and a uint64, offset");
    an_parse_expect(p, '(');
    return is_path;
}

static an_blob parse_blob(an_mil_parser *p) {
    an_place place = an_parse_place(p);
    an_blob blob = {0};
    size_t fields = 0, offsets = 0;
    an_parse_keyword(p, "BLOBFILE");
    an_parse_expect(p, '(');
    for (; an_parse_more(p, ')', fields); fields++) {
        if (open_blob_field(p)) {
            blob.path = an_parse_string(p);
        } else {
            blob.record = an_parse_integer(p, AN_UINT64);
            offsets++;
        }
        an_parse_expect(p, ')');
    }
    if (fields != 2 || offsets != 1) an_parse_fail(p, place, ANNEAL_INVALID, "BLOBFILE needs one path and one offset");
    return blob;
}

an_data an_parse_constant(an_mil_parser *p, const an_type *type, an_place place) {
    an_data data = {0};
    if (type->state || !an_type_is_fixed(type)) {
        an_parse_fail(p, place, ANNEAL_INVALID, "a constant cannot be %s", an_type_format(type).text);
        return data;
    }
    an_parse_expect(p, '(');
    if (*p->at == 'B' && type->dtype != AN_STRING)
        data.blob = parse_blob(p);
    else
        data.bytes = parse_literal(p, type, place);
    an_parse_expect(p, ')');
    return data;
}
