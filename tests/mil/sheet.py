"""A program of many independent operations, each with the result that an oracle gave for it."""

import numpy as np

from support.mil_text import Program, Value, dtype_of
from support.programs import evaluate

FLOATS = (np.float32, np.float16)


class Sheet:
    """With `flexible`, some sizes are declared as "?". Operands come in several layouts, and some are constants."""

    def __init__(self, seed, opset=18, flexible=False):
        self.random, self.flexible = np.random.default_rng(seed), flexible
        self.program = Program()
        self.main = self.program.function(opset=opset)
        self.inputs, self.expected = {}, {}

    def number(self, low, high):
        return int(self.random.integers(low, high + 1))

    def pick(self, *choices):
        return choices[self.number(0, len(choices) - 1)]

    def flag(self):
        return self.pick(False, True)

    def shape(self, least_rank=0, most_rank=4):
        """Mostly small, with one axis that may pass a vector's length."""
        shape = [self.number(1, 5) for _ in range(self.number(least_rank, most_rank))]
        if shape and self.flag():
            shape[self.number(0, len(shape) - 1)] = self.number(6, 70)
        return tuple(shape)

    def array(self, shape, dtype=None, low=-3, high=3):
        dtype = dtype or self.pick(*FLOATS)
        if dtype is np.bool_:
            return np.asarray(self.random.random(shape) < 0.5)
        if np.issubdtype(dtype, np.integer):
            return np.asarray(self.random.integers(max(low, np.iinfo(dtype).min), high + 1, shape), dtype)
        return np.asarray(self.random.uniform(low, high, shape), dtype)

    def declared(self, array):
        """No input or output may be declared with a size of 0."""
        return dtype_of(array), [None if (self.flexible and self.flag()) or not size else size for size in array.shape]

    def fed(self, array, exact=False):
        if not array.size and (exact or not self.flexible):
            return self.constant(array)
        name = f"in{len(self.inputs)}"
        self.inputs[name] = array
        return self.main.input(name, *((dtype_of(array), array.shape) if exact else self.declared(array)))

    def constant(self, array):
        return self.main.const(array, blob=array.size > 8 and array.dtype in FLOATS)

    def computed(self, array):
        """An input, or a transposed or reversed view of one."""
        way, rank = self.number(0, 2), array.ndim
        if way == 0 or rank == 0 or not array.size:
            return self.fed(array)
        if way == 1:
            perm = self.random.permutation(rank)
            source = self.fed(array.transpose(np.argsort(perm)).copy())
            return self.main.op("transpose", self.declared(array), x=source, perm=perm)
        stride, everything = [self.pick(1, -1) for _ in range(rank)], [True] * rank
        source = self.fed(array[tuple(slice(None, None, step) for step in stride)].copy())
        bounds = {"begin": [0] * rank, "end": [0] * rank, "begin_mask": everything, "end_mask": everything}
        return self.main.op("slice_by_index", self.declared(array), x=source, stride=stride, **bounds)

    def operand(self, array):
        return self.constant(array) if self.number(0, 4) == 0 else self.computed(array)

    def sizes(self, numbers):
        """An argument that decides sizes: in a flexible sheet it may be known only at run time."""
        array = np.asarray(numbers, np.int32)
        return self.fed(array, exact=True) if self.flexible and self.flag() else array

    def expect(self, value: Value, expected, tolerance=None):
        """`tolerance` is a share of the largest expected magnitude; by default each element is held to its own."""
        self.main.outputs.append(value)
        self.expected[value.name] = (np.asarray(expected), tolerance, self.main.lines[-1])

    def check(self, op, expected, tolerance=None, /, **arguments):
        several = isinstance(expected, list)
        arrays = [np.asarray(each) for each in (expected if several else [expected])]
        values = self.main.op(op, [self.declared(each) for each in arrays], **arguments)
        for value, array in zip(values, arrays, strict=True):
            self.expect(value, array, tolerance)
        return values if several else values[0]

    def verify(self, anneal, path, *options, **environment):
        outputs = evaluate(anneal, path, self.inputs, *options, **environment)
        assert outputs.keys() == self.expected.keys()
        for name, (expected, tolerance, line) in self.expected.items():
            found = outputs[name]
            assert (found.dtype, found.shape) == (expected.dtype, expected.shape), line
            if expected.dtype not in FLOATS:
                np.testing.assert_array_equal(found, expected, line)
                continue
            step = 1e-3 if expected.dtype == np.float16 else 1e-5
            largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
            absolute = max(step, tolerance) * largest if tolerance else 1e-6
            np.testing.assert_allclose(found.astype(float), expected.astype(float), step, absolute, err_msg=line[:1500])
