"""Ennui: normative models of cognitive fatigue and boredom, at C speed."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ennui_kernels.stopping import stopped as stopped
    from ennui_kernels.streams import normal as normal
    from ennui_kernels.streams import stream as stream
    from ennui_kernels.streams import uniform as uniform

    from ennui.errors import BadInput as BadInput
    from ennui.errors import RunFailed as RunFailed
    from ennui.models.control_tasks import evaluate_control as evaluate_control
    from ennui.models.declaration import Model as Model
    from ennui.models.declaration import Output as Output
    from ennui.models.declaration import Parameter as Parameter
    from ennui.models.own import kernel as kernel
    from ennui.planning import plan as plan
    from ennui.plots.result import plot as plot
    from ennui.running import merge as merge
    from ennui.running import run as run
    from ennui.simulation import simulate as simulate
    from ennui.store.dataset import events as events
    from ennui.store.dataset import load as load
    from ennui.store.dataset import unstack as unstack

__version__ = "0.1.0"

# Each name is imported when first used, so that a command pays only for the libraries it needs.
_HOMES = {
    "ennui.errors": ["BadInput", "RunFailed"],
    "ennui.models.control_tasks": ["evaluate_control"],
    "ennui.models.declaration": ["Model", "Output", "Parameter"],
    "ennui.models.own": ["kernel"],
    "ennui.planning": ["plan"],
    "ennui.plots.result": ["plot"],
    "ennui.running": ["merge", "run"],
    "ennui.simulation": ["simulate"],
    "ennui.store.dataset": ["events", "load", "unstack"],
    "ennui_kernels.stopping": ["stopped"],
    "ennui_kernels.streams": ["normal", "stream", "uniform"],
}
__all__ = sorted(name for names in _HOMES.values() for name in names)


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(home), name)
    raise AttributeError(f"module 'ennui' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
