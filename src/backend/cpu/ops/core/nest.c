#include "backend/cpu/ops/core/nest.h"

void an_nest_add(an_nest *nest, int64_t count, int64_t first, int64_t second, int64_t third) {
    if (count == 1) return;
    int64_t strides[AN_NEST_TENSORS] = {first, second, third};
    bool carries_on = nest->depth > 0;
    for (int t = 0; carries_on && t < AN_NEST_TENSORS; t++)
        carries_on = nest->strides[nest->depth - 1][t] == count * strides[t];
    if (!carries_on) nest->counts[nest->depth++] = 1;
    nest->counts[nest->depth - 1] *= count;
    memcpy(nest->strides[nest->depth - 1], strides, sizeof strides);
}

size_t an_nest_count(const an_nest *nest) {
    size_t count = 1;
    for (int i = 0; i < nest->depth; i++) count *= (size_t)nest->counts[i];
    return count;
}

an_nest_cursor an_nest_seek(const an_nest *nest, size_t index) {
    an_nest_cursor cursor = {0};
    for (int i = nest->depth - 1; i >= 0; i--) {
        if (!index) break; /* the rest are 0, and a loop may have a count of 0 */
        cursor.positions[i] = (int64_t)(index % (size_t)nest->counts[i]);
        for (int t = 0; t < AN_NEST_TENSORS; t++) cursor.offsets[t] += cursor.positions[i] * nest->strides[i][t];
        index /= (size_t)nest->counts[i];
    }
    return cursor;
}

void an_nest_gather(const an_tensor_kernels *kernels, const an_nest *nest, const float *from, size_t index,
                    size_t count, float *to) {
    int inner = nest->depth - 1;
    size_t width = (size_t)nest->counts[inner];
    for (size_t done = 0; done < count;) {
        an_nest_cursor at = an_nest_seek(nest, index + done);
        size_t columns = an_min(width - (size_t)at.positions[inner], count - done);
        size_t rows = 1;
        if (columns == width && inner)
            rows = an_min((count - done) / width, (size_t)(nest->counts[inner - 1] - at.positions[inner - 1]));
        kernels->copy(to + done, (ptrdiff_t)width, from + at.offsets[0], inner ? nest->strides[inner - 1][0] : 0,
                      nest->strides[inner][0], rows, columns);
        done += rows * columns;
    }
}
