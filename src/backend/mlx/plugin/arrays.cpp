#include "backend/mlx/plugin/arrays.hpp"

mx::Dtype dtype_of(an_dtype dtype) {
    switch (dtype) {
    case AN_FP32: return mx::float32;
    case AN_FP16: return mx::float16;
    case AN_BF16: return mx::bfloat16;
    case AN_BOOL: return mx::bool_;
    case AN_INT8: return mx::int8;
    case AN_INT16: return mx::int16;
    case AN_INT32: return mx::int32;
    case AN_UINT8: return mx::uint8;
    case AN_UINT16: return mx::uint16;
    case AN_UINT32: return mx::uint32;
    case AN_UINT64: return mx::uint64;
    case AN_STRING:
    case AN_UINT1:
    case AN_UINT2:
    case AN_UINT3:
    case AN_UINT4:
    case AN_UINT5:
    case AN_UINT6:
    case AN_INT4:
    case AN_DTYPE_COUNT: break;
    }
    fail(ANNEAL_UNSUPPORTED, std::string("MLX has no arrays of ") + an_dtype_name(dtype));
}

mx::Shape shape_of(const an_type &type) { return mx::Shape(type.dims, type.dims + type.rank); }

array from_memory(const an_type &type, const void *data) {
    array x(mx::allocator::malloc(an_type_bytes(&type)), shape_of(type), dtype_of(type.dtype));
    if (x.size() == 0) return x;
    char *bytes = x.data<char>();
    memcpy(bytes, data, x.nbytes());
    if (type.dtype == AN_BOOL)
        for (size_t i = 0; i < x.size(); i++) bytes[i] = bytes[i] != 0;
    return x;
}

array readable(const array &x) {
    if (x.is_available() && x.flags().row_contiguous) return x;
    array dense = mx::contiguous(x);
    dense.eval();
    return dense;
}

array stepped(const array &x, int axis, int64_t start, int64_t step, int64_t count) {
    if (step < 0 && count > 1) return mx::take(x, mx::arange((int)count) * (int)step + (int)start, axis);
    mx::Shape first(x.ndim(), 0), stop = x.shape(), strides(x.ndim(), 1);
    first[axis] = (int)start;
    strides[axis] = count > 1 ? (int)step : 1;
    stop[axis] = (int)(count ? start + (count - 1) * strides[axis] + 1 : start);
    return mx::slice(x, first, stop, strides);
}
