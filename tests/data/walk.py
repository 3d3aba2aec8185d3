"""A model for the engine's tests. While the file that $WALK_TROUBLE names exists, it misbehaves."""

import os
import time
from pathlib import Path

import ennui


@ennui.kernel
def walk(runs, position, end):
    for row, run in enumerate(runs):
        stream, here = ennui.stream(run, 0), 0.0
        for step in range(run.length):
            here += run.drift + ennui.normal(stream)
            position[row, step] = here
        end[row] = here


def troubled_walk(runs, position, end):
    trouble = Path(os.environ.get("WALK_TROUBLE", "no such file"))
    if trouble.exists() and (runs["drift"] == 13).any():
        if trouble.read_text() == "die":
            os._exit(9)
        raise RuntimeError("an unlucky drift")
    time.sleep(float(os.environ.get("WALK_SECONDS", 0)) * len(runs))
    walk(runs, position, end)


WALK = ennui.Model(
    parameters=[ennui.Parameter("drift", 0.0), ennui.Parameter("length", 5, ge=1)],
    dimensions={"step": "length"},
    outputs=[ennui.Output("position", "Where it is", "step"), ennui.Output("end", "Where it ends")],
    kernel=troubled_walk,
)
