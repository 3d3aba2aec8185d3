"""The name by which the engine's annotations know a NumPy array."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
