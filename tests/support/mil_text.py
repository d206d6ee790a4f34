"""Writes MIL text and weight files. It shares nothing with anneal's printer, infers no types and checks nothing.

program = Program()
main = program.function("main", opset=18)
x = main.input("x", "fp16", [None, 4])
y = main.op("linear", ("fp16", [None, 8]), x=x, weight=main.const(weights, blob=True))
main.outputs = [y]
path = program.write(folder)
"""

import struct
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

NUMPY = {"fp16": np.float16, "fp32": np.float32, "bool": np.bool_} | {
    name: np.dtype(name).type for name in ("int8", "int16", "int32", "uint8", "uint16", "uint32", "uint64")
}
NARROW_BITS = {"int4": 4, "uint1": 1, "uint2": 2, "uint3": 3, "uint4": 4, "uint6": 6}
BLOB_CODES = {"fp16": 1, "fp32": 2, "uint8": 3, "int8": 4, "int16": 6, "uint16": 7, "int4": 8, "uint1": 9}
BLOB_CODES |= {"uint2": 10, "uint4": 11, "uint3": 12, "uint6": 13, "int32": 14, "uint32": 15}
WEIGHTS = "weights/weight.bin"


def dtype_of(array):
    """MIL's name for an array's element type. Python's own numbers count as int32 and fp32."""
    names = {np.dtype(kind): name for name, kind in NUMPY.items()}
    return (names | {np.dtype(np.int64): "int32", np.dtype(np.float64): "fp32"})[np.asarray(array).dtype]


def pack_bits(array, bits):
    """The elements as one little-endian stream of `bits` each, in uint8."""
    planes = np.asarray(array, np.int64).reshape(-1, 1) >> np.arange(bits) & 1
    return np.packbits(planes.astype(np.uint8), bitorder="little")


def quoted(text):
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def literal(item):
    if isinstance(item, list):
        return "[" + ", ".join(map(literal, item)) + "]"
    if isinstance(item, bool):
        return str(item).lower()
    return item.hex() if isinstance(item, float) else str(item)


@dataclass(frozen=True)
class Value:
    name: str
    dtype: str
    shape: tuple  # None stands for "?"
    state: bool = False


@dataclass(frozen=True)
class Data:
    """A constant with a chosen element type, such as "uint4", or one that goes into the weight file."""

    array: object
    dtype: str | None = None
    blob: bool = False


@dataclass
class Function:
    program: "Program"
    name: str
    opset: int
    inputs: list = field(default_factory=list)
    outputs: list = field(default_factory=list)
    lines: list = field(default_factory=list)
    attributes: str = ""  # the text between the brackets that follow the inputs

    def input(self, name, dtype, shape, state=False):
        self.inputs.append(Value(name, dtype, tuple(shape), state))
        return self.inputs[-1]

    def const(self, array, dtype=None, blob=False, name=None):
        kind = ("string", ()) if isinstance(array, str) else (dtype or dtype_of(array), np.shape(array))
        return self.op("const", kind, named=name, attributes={"val": Data(array, dtype, blob)})

    def op(self, op, types, /, named=None, attributes=None, **arguments):
        """`types` is (dtype, shape), which gives one Value, or a list of such pairs, which gives a list.

        An argument is a Value, a tuple of arguments, None to leave it out, or anything else for an inline constant.
        """
        several, base = isinstance(types, list), named or f"v{len(self.lines)}"
        pairs = types if several else [types]
        results = [Value(f"{base}_{i}" if several else base, t, tuple(shape)) for i, (t, shape) in enumerate(pairs)]
        left = ", ".join(map(self.declaration, results)) + " = " if results else ""
        self.lines.append(f"{left}{op}({self.bind(arguments)})[{self.bind({'name': base} | (attributes or {}))}];")
        return results if several else results[0]

    def declaration(self, value):
        return f"{self.program.type(value.dtype, value.shape, value.state)} {value.name}"

    def bind(self, arguments):
        return ", ".join(f"{name} = {self.argument(value)}" for name, value in arguments.items() if value is not None)

    def argument(self, value):
        if isinstance(value, tuple):
            return "(" + ", ".join(map(self.argument, value)) + ")"
        return value.name if isinstance(value, Value) else self.program.constant(value)

    def text(self):
        attributes = f" [{self.attributes}]" if self.attributes else ""
        head = (
            f"    func {self.name}<ios{self.opset}>({', '.join(map(self.declaration, self.inputs))}){attributes} {{\n"
        )
        body = "".join(f"        {line}\n" for line in self.lines)
        return f"{head}{body}    }} -> ({', '.join(value.name for value in self.outputs)});\n"


class Program:
    def __init__(self, version="1.3"):
        self.version, self.functions = version, []
        self.weights, self.blob_count = bytearray(64), 0

    def function(self, name="main", opset=18):
        self.functions.append(Function(self, name, opset))
        return self.functions[-1]

    def type(self, dtype, shape, state=False):
        if state:
            return f"state<{self.type(dtype, shape)}>"
        if not shape and self.version == "1.3":
            return dtype
        return f"tensor<{dtype}, [{', '.join('?' if size is None else str(size) for size in shape)}]>"

    def constant(self, data):
        data = data if isinstance(data, Data) else Data(data)
        if isinstance(data.array, str):
            return f"{self.type('string', ())}({quoted(data.array)})"
        dtype = data.dtype or dtype_of(data.array)
        array = np.asarray(data.array, NUMPY.get(dtype, np.int8))
        body = self.blob(array, dtype) if data.blob else literal(array.tolist())
        return f"{self.type(dtype, array.shape)}({body})"

    def blob(self, array, dtype):
        bits = NARROW_BITS.get(dtype)
        payload = (pack_bits(array, bits) if bits else array).tobytes()
        self.weights += bytes(-len(self.weights) % 64)
        record, unused = len(self.weights), -array.size * bits % 8 if bits else 0
        self.weights += struct.pack("<IIQQQ32x", 0xDEADBEEF, BLOB_CODES[dtype], len(payload), record + 64, unused)
        self.weights += payload
        self.blob_count += 1
        path, offset = self.constant(f"@model_path/{WEIGHTS}"), self.constant(Data(record, "uint64"))
        return f"BLOBFILE(path = {path}, offset = {offset})"

    def text(self):
        string = self.type("string", ())
        info = f'[buildInfo = dict<{string}, {string}>({{{{"coremlc-version", "3505.4.1"}}}})]'
        return f"program({self.version})\n{info}\n{{\n{''.join(function.text() for function in self.functions)}}}\n"

    def write(self, folder):
        """Writes model.mil, and the weight file if there are blobs. Gives the path of the first."""
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        if self.blob_count:
            (folder / WEIGHTS).parent.mkdir(exist_ok=True)
            (folder / WEIGHTS).write_bytes(struct.pack("<II", self.blob_count, 2) + self.weights[8:])
        (folder / "model.mil").write_text(self.text(), encoding="utf-8")
        return folder / "model.mil"
