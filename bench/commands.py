"""The command line, measured from outside. As a script, it runs a command and reports its cost."""

import json
import os
import resource
import subprocess
import sys
import time
from typing import NamedTuple


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    output: str


def python(*args, **settings):
    # Through a small process, since a child inherits its parent's record of peak memory.
    command = [sys.executable, __file__, sys.executable, *map(str, args)]
    return Cost(*json.loads(subprocess.check_output(command, env=os.environ | settings)))


def ennui(*args, **settings):
    return python("-m", "ennui", *args, **settings)


if __name__ == "__main__":
    began = time.perf_counter()
    done = subprocess.run(sys.argv[1:], capture_output=True, text=True)
    seconds, used = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode:
        sys.exit(done.stderr)
    megabytes = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    print(json.dumps([seconds, used.ru_utime + used.ru_stime, megabytes, done.stdout]))
