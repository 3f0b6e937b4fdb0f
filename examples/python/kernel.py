"""A PyOpenCL program whose kernel never ends.

usage: python kernel.py
"""

import numpy
import pyopencl

SOURCE = """
kernel void relax(global volatile float *residual) {
    while (!(*residual < 1e-6f))
        *residual /= 2;
}
"""


def relax(queue: pyopencl.CommandQueue, kernel: pyopencl.Kernel, residual: float) -> None:
    flags = pyopencl.mem_flags.READ_WRITE | pyopencl.mem_flags.COPY_HOST_PTR
    buffer = pyopencl.Buffer(queue.context, flags, hostbuf=numpy.array([residual], numpy.float32))
    kernel(queue, (1,), None, buffer)
    queue.finish()  # <- here


def main() -> None:
    context = pyopencl.create_some_context(interactive=False)
    queue = pyopencl.CommandQueue(context)
    kernel = pyopencl.Program(context, SOURCE).build().relax
    relax(queue, kernel, 1.0)
    print("ready", flush=True)
    relax(queue, kernel, float("nan"))


if __name__ == "__main__":
    main()
