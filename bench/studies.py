"""Studies for the command line, and stand-ins for it that time its kernel or replace it."""

from pathlib import Path

# The command, with a clock around the compiled kernel of the model that is named last.
CLOCKED = """
import importlib, sys, time
from ennui.cli import main

drivers = importlib.import_module(f"ennui_kernels.{sys.argv.pop()}.drivers")
kernel, spent = drivers.simulate, []

def clocked(*args):
    began = time.thread_time()
    done = kernel(*args)
    spent.append(time.thread_time() - began)
    return done

drivers.simulate = clocked
main()
print(sum(spent))
"""
# The command, with a kernel that sleeps in place of each run, and so needs no core.
SLEEPING = """
import sys, time
from ennui_kernels.replay import drivers as replay
from ennui.cli import main

kernel, seconds = replay.simulate, float(sys.argv.pop())

def asleep(phases, first, *rest):
    kernel(phases[:1], first, *rest)
    time.sleep(seconds * len(phases))
    return len(phases)

replay.simulate = asleep
main()
"""


def write_study(seeds, text="", model="replay"):
    Path("study.toml").write_text(f'model = "{model}"\nseeds = {seeds}\n{text}')
    Path("study.h5").unlink(missing_ok=True)
    return "study.toml"
