"""Small .mlpackage folders, written by coremltools."""

import numpy as np

from support.cache import ROOT, cached

MODEL_FILE = "Data/com.apple.CoreML/model.mlmodel"
WEIGHT = np.arange(96, dtype=np.float32).reshape(12, 8) / 16


def write_packages(folder):
    import coremltools as ct
    from coremltools.converters.mil import Builder as mb
    from coremltools.converters.mil.mil import get_new_symbol, types

    def convert(name, specs, graph, **options):
        program = mb.program(input_specs=specs, opset_version=ct.target.iOS18)(graph)
        options |= {"minimum_deployment_target": ct.target.iOS18, "compute_precision": ct.precision.FLOAT32}
        ct.convert(program, skip_model_load=True, **options).save(str(folder / f"{name}.mlpackage"))

    def count(x, total):
        return mb.identity(
            x=mb.coreml_update_state(state=total, value=mb.add(x=mb.read_state(input=total), y=x)), name="y"
        )

    def linear(x):
        return mb.linear(x=x, weight=WEIGHT, name="y")

    shapes = ct.EnumeratedShapes([(1, 8), (3, 8)])
    convert("plain", [mb.TensorSpec((1, 8))], linear)
    convert("choices", [mb.TensorSpec((get_new_symbol(), 8))], linear, inputs=[ct.TensorType("x", shapes)])
    convert("state", [mb.TensorSpec((2,), types.fp16), mb.StateTensorSpec((2,), types.fp16)], count)
    both = ct.utils.MultiFunctionDescriptor()
    both.add_function(str(folder / "plain.mlpackage"), "main", "first")
    both.add_function(str(folder / "state.mlpackage"), "main", "second")
    both.default_function_name = "second"
    ct.utils.save_multifunction(both, str(folder / "both.mlpackage"))


def small_packages():
    return cached("packages", [ROOT / __file__, ROOT / "requirements-convert.txt"], write_packages)
