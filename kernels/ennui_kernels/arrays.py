"""Names for the kinds of array that kernels take."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Flags: TypeAlias = NDArray[np.bool_]
Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.integer[Any]]
Records: TypeAlias = NDArray[Any]
Run: TypeAlias = Any
"""One record of a batch: a field for each parameter, `seed`, and the key of its random streams."""
