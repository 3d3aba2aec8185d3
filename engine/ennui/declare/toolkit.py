"""What a researcher's kernel is written with. Numba must know all of it before it compiles one."""

from ennui_kernels.compiler import checked_kernel as kernel
from ennui_kernels.stopping import stopped
from ennui_kernels.streams import normal, stream, uniform

__all__ = ["kernel", "normal", "stopped", "stream", "uniform"]
