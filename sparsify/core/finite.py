"""Whether a weight holds only finite numbers, fast enough to ask of a whole model."""

import numpy as np

NOT_FINITE = "holds NaN or infinite values"
_INFINITY_BITS = {"float16": 0x7C00, "bfloat16": 0x7F80}


def is_finite(values: np.ndarray) -> bool:
    if infinity := _INFINITY_BITS.get(values.dtype.name):
        # NumPy takes 16-bit floats one at a time. As integers, the largest of each sign tells.
        positive, negative = values.view(np.int16).max(initial=0), values.view(np.uint16).max(initial=0)
        return bool(positive < infinity and negative < 0x8000 + infinity)
    return "float" not in values.dtype.name or bool(np.isfinite(values).all())
