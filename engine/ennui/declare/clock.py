"""The elapsed time along a dimension that counts a model's steps."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Clock:
    """A coordinate that is the index along `dim` times the duration of a step."""

    name: str
    description: str
    dim: str
    duration: str  # a parameter, which no phase may set
