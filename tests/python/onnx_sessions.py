"""What the tests of the ONNX Runtime provider share."""

import numpy as np
import onnxruntime

STOCK = ["CPUExecutionProvider"]
TOLERANCES = {"float32": 1e-5, "float64": 1e-12, "float16": 2e-3, "bfloat16": 2e-2}


def options(threads=1, **fields):
    made = onnxruntime.SessionOptions()
    made.intra_op_num_threads = threads
    made.log_severity_level = 4
    for name, value in fields.items():
        setattr(made, name, value)
    return made


def assert_close(actual, wanted, note=""):
    for got, right in zip(actual, wanted, strict=True):
        assert got.shape == right.shape, note
        got64, right64 = got.astype(np.float64), right.astype(np.float64)
        # Cancellation can leave a tiny result, but its error is still that of the terms.
        scale = max(np.linalg.norm(right64), 0.1 * right.size**0.5)
        assert np.linalg.norm(got64 - right64) <= TOLERANCES[got.dtype.name] * scale, note
