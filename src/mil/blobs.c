#include "mil/blobs.h"

#include <stdlib.h>

uint32_t an_blob_code(an_dtype dtype) {
    static const uint32_t codes[AN_DTYPE_COUNT] = {
        [AN_FP16] = 1,   [AN_FP32] = 2,   [AN_UINT8] = 3,  [AN_INT8] = 4,   [AN_BF16] = 5,
        [AN_INT16] = 6,  [AN_UINT16] = 7, [AN_INT4] = 8,   [AN_UINT1] = 9,  [AN_UINT2] = 10,
        [AN_UINT4] = 11, [AN_UINT3] = 12, [AN_UINT6] = 13, [AN_INT32] = 14, [AN_UINT32] = 15,
    };
    return codes[dtype];
}

int an_blob_opset(an_dtype dtype) {
    uint32_t code = an_blob_code(dtype);
    if (!code) return INT32_MAX;
    return code <= 4 ? 15 : 18;
}

static void collect(an_op *op, void *user) {
    an_constants *list = user;
    if (op->kind != AN_OP_CONST || op->results->type.dtype == AN_STRING) return;
    if (an_reserve(&list->ops, &list->capacity, list->count + 1, sizeof(an_op *)))
        list->ops[list->count++] = op;
    else
        list->failed = true;
}

static int order(uint64_t a, uint64_t b) { return (a > b) - (a < b); }

static int by_blob(const an_op *a, const an_op *b) {
    const an_blob *first = &a->data.blob, *second = &b->data.blob;
    int result = first->path && second->path ? strcmp(first->path, second->path) : order(!!first->path, !!second->path);
    if (result || !first->path) return result;
    result = order(first->record, second->record);
    if (!result) result = order(a->results->type.dtype, b->results->type.dtype);
    return result ? result : order(an_type_bytes(&a->results->type), an_type_bytes(&b->results->type));
}

static int by_blob_then_place(const void *left, const void *right) {
    const an_op *a = *(an_op *const *)left, *b = *(an_op *const *)right;
    int result = by_blob(a, b);
    if (!result) result = order(a->place.line, b->place.line);
    return result ? result : order(a->results->id, b->results->id);
}

an_constants an_list_constants(const an_program *program, const an_func *func) {
    an_constants list = {0};
    if (func) {
        an_each_op(func->ops, collect, &list);
    } else {
        for (const an_func *each = program->funcs; each; each = each->next) an_each_op(each->ops, collect, &list);
    }
    if (list.count) qsort(list.ops, list.count, sizeof(an_op *), by_blob_then_place);
    return list;
}

bool an_constant_repeats(const an_constants *list, size_t i) {
    return i && list->ops[i]->data.blob.path && by_blob(list->ops[i - 1], list->ops[i]) == 0;
}

an_weight_totals an_total_weights(const an_constants *list) {
    an_weight_totals totals = {0};
    const char *last = NULL;
    for (size_t i = 0; i < list->count; i++) {
        if (an_constant_repeats(list, i)) continue;
        const char *path = list->ops[i]->data.blob.path;
        totals.bytes = an_min(totals.bytes + an_type_bytes(&list->ops[i]->results->type), INT64_MAX);
        if (path) totals.blobs++;
        if (path && (!last || strcmp(path, last) != 0)) totals.files++;
        last = path;
    }
    return totals;
}
