#include "backend/mlx/plugin/moves.hpp"

#include <span>

#include "backend/mlx/plugin/products.hpp"

namespace {

array sliced(Call &c, array x) {
    an_slice slice;
    must(an_slice_of(c.op, &slice, &c.error), c.error);
    for (int i = 0; i < (int)x.ndim(); i++) x = stepped(x, i, slice.start[i], slice.step[i], slice.count[i]);
    return x;
}

/* MLX does not check indices. A step's own inputs are at hand, so checking those does not wait for the device. */
array checked_indices(Call &c, int size) {
    array indices = readable(c["indices"]);
    int least = c.flag("validate_indices") ? 0 : -size;
    bool any_negative = false;
    for (int index : std::span(indices.data<int>(), indices.size())) {
        if (index < least || index >= size)
            fail(ANNEAL_INVALID, std::string(an_op_name(c.op)) + ": the index " + std::to_string(index) +
                                     " is outside an axis of " + std::to_string(size));
        if (index < 0) any_negative = true;
    }
    return any_negative ? mx::where(indices < 0, indices + size, indices) : indices;
}

} // namespace

array transpose(Call &c) {
    int perm[AN_MAX_RANK];
    must(an_perm_of(c.op, perm, &c.error), c.error);
    return mx::transpose(c.stored("x"), std::vector<int>(perm, perm + c.rank()));
}

array slice(Call &c) { return sliced(c, c.stored("x")); }

array slice_update(Call &c) {
    array x = c.stored("x");
    array update = mx::flatten(c.stored("update"));
    if (!update.size()) return x;
    array places = sliced(c, mx::reshape(mx::arange((int)x.size()), x.shape()));
    return mx::put_along_axis(mx::flatten(x), mx::flatten(places), update, 0);
}

array pad(Call &c) {
    int64_t before[AN_MAX_RANK], after[AN_MAX_RANK];
    must(an_padding_of(c.op, before, after, &c.error), c.error);
    std::string mode = an_arg_string(c.op, "mode", "constant");
    array x = c.stored("x");
    for (int i = 0; i < (int)x.ndim(); i++) {
        if (!before[i] && !after[i]) continue;
        if (mode == "constant") {
            array filler = c.has("constant_val") ? c.stored("constant_val") : array(0, x.dtype());
            x = mx::pad(x, {i}, {(int)before[i]}, {(int)after[i]}, filler);
            continue;
        }
        array at = mx::arange(-(int)before[i], x.shape(i) + (int)after[i]);
        array last(x.shape(i) - 1);
        x = mx::take(x, mode == "reflect" ? last - mx::abs(last - mx::abs(at)) : mx::clip(at, array(0), last), i);
    }
    return x;
}

array tile(Call &c) {
    array x = c.stored("x");
    std::vector<int> times;
    for (int i = 0; i < c.rank(); i++) times.push_back((int)c.out().dims[i] / x.shape(i));
    return mx::tile(x, times);
}

array gather(Call &c) {
    array x = c.stored("x");
    int axis = c.axis(0);
    int size = x.shape(axis);
    array indices = checked_indices(c, size);
    const an_op *quantized = an_value_from(an_op_arg(c.op, "x"), AN_OP_SCALE_BIAS);
    if (quantized && axis == 0) return quantized_rows(c.graph, quantized, indices);
    int batch_axes = (int)an_arg_number(c.op, "batch_dims", 0);
    if (!batch_axes) return mx::take(x, indices, axis);
    int batches = 1, outer = 1;
    for (int i = 0; i < batch_axes; i++) batches *= x.shape(i);
    for (int i = batch_axes; i < axis; i++) outer *= x.shape(i);
    return mx::take_along_axis(mx::reshape(x, {batches, outer, size, -1}), mx::reshape(indices, {batches, 1, -1, 1}),
                               2);
}

array gather_along_axis(Call &c) {
    array x = c.stored("x");
    int axis = c.axis(0);
    return mx::take_along_axis(x, checked_indices(c, x.shape(axis)), axis);
}

array join(Call &c) {
    std::vector<array> parts;
    for (const an_arg &arg : std::span(c.op->args, c.op->arg_count))
        if (strcmp(arg.name, "values") == 0) parts.push_back(c.graph[arg.value]);
    int axis = c.axis(0, c.out().rank);
    if ((int)parts[0].ndim() < c.out().rank) return mx::stack(parts, axis);
    return c.flag("interleave") ? mx::stack(parts, axis + 1) : mx::concatenate(parts, axis);
}

std::vector<array> split(Call &c) {
    int axis = c.axis(0);
    std::vector<array> parts;
    int64_t start = 0;
    for (const an_value &result : std::span(c.op->results, c.op->result_count)) {
        parts.push_back(range_of(c.stored("x"), axis, start, result.type.dims[axis]));
        start += result.type.dims[axis];
    }
    return parts;
}
