"""Names for the kinds of array that kernels take."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Flags: TypeAlias = NDArray[np.bool_]
Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.integer[Any]]
Records: TypeAlias = NDArray[Any]
Run: TypeAlias = Any
"""One run in one phase: a field for each parameter, `seed`, and the key of its random streams."""
Record: TypeAlias = Any
"""Any other record, such as a trial of a person's."""
