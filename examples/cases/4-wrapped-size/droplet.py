"""Particles on an OpenCL device, with an inlet that adds some in every step.

usage: python droplet.py STEPS [CHECKPOINT]

The capacity is checked against the particles, which take up whole work groups. With large groups, what is
left to pad can be negative. A checkpoint lacks the capacity, so a restart begins with the least.
"""

from __future__ import annotations

import ctypes
import sys
import time
from pathlib import Path

import numpy
import pyopencl

NEIGHBOURS = ctypes.CDLL("./libneighbours.so")
NEIGHBOURS.pad_keys.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint32]
SPARE = 300


def update_neighbours(queue: pyopencl.CommandQueue, particles: int, capacity: int) -> None:
    group = queue.device.max_work_group_size
    in_groups = -(-particles // group) * group
    NEIGHBOURS.pad_keys(queue.context.int_ptr, queue.int_ptr, capacity - in_groups)  # <- here


def main(steps: int, checkpoint: str | None) -> None:
    queue = pyopencl.CommandQueue(pyopencl.create_some_context(interactive=False))
    first = int(Path(checkpoint).read_text()) if checkpoint else 0
    capacity = 0 if checkpoint else 5000
    for step in range(first, steps):
        particles = 1100 + 20 * step
        capacity = max(capacity, particles + SPARE)
        positions = pyopencl.Buffer(queue.context, pyopencl.mem_flags.READ_WRITE, 24 * particles)
        pyopencl.enqueue_copy(queue, positions, numpy.zeros(3 * particles))
        update_neighbours(queue, particles, capacity)
        positions.release()
        time.sleep(0.01)
    Path(f"step-{steps}").write_text(str(steps))
    print("done")


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2] if sys.argv[2:] else None)
