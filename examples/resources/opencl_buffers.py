"""Faults with buffers in a PyOpenCL program.

usage: python opencl_buffers.py underflow | leak | upload
"""

from __future__ import annotations

import ctypes
import sys
import time

import numpy
import pyopencl

FLAGS = pyopencl.mem_flags.READ_WRITE


def neighbour_list(context: pyopencl.Context, first: int, last: int) -> pyopencl.Buffer:
    count = (numpy.array([last], numpy.uint32) - numpy.uint32(first))[0]
    return pyopencl.Buffer(context, FLAGS, int(count) * 8)  # <- here: underflow


def step(context: pyopencl.Context, history: list[pyopencl.Buffer]) -> None:
    scratch = pyopencl.Buffer(context, FLAGS, 4096)
    history.append(pyopencl.Buffer(context, FLAGS, 65536))  # <- here: leak
    time.sleep(0.005)
    scratch.release()


def upload(queue: pyopencl.CommandQueue) -> None:
    field = pyopencl.Buffer(queue.context, FLAGS, 3 << 20)
    pyopencl.enqueue_copy(queue, field, numpy.zeros(8))  # <- here: upload


def main(mode: str) -> None:
    context = pyopencl.create_some_context(interactive=False)
    neighbour_list(context, 0, 100)
    if mode == "underflow":
        neighbour_list(context, 100, 97)
    elif mode == "leak":
        history: list[pyopencl.Buffer] = []
        for _ in range(300):
            step(context, history)
        print("done", flush=True)
        # The buffers are still held at the end, as they are when a job is ended.
        ctypes.CDLL(None).exit(0)
    elif mode == "upload":
        upload(pyopencl.CommandQueue(context))


if __name__ == "__main__":
    main(sys.argv[1])
