"""Running studies: in memory, to a file, on trial for a plan, and again for power."""
