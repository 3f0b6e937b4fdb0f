"""An mpi4py solver in which rank 2 gets stuck.

usage: mpirun -n 4 python ring.py loop | receive | gil | worker | healthy
"""

import ctypes
import multiprocessing
import os
import queue
import sys
import threading

from mpi4py import MPI

WORLD = MPI.COMM_WORLD
MODE = sys.argv[1]


def converge(residual: float) -> float:
    while not residual < 1e-9: residual /= 2  # <- here: loop  # fmt: skip
    return residual


def swap_edges() -> None:
    WORLD.recv(source=3 if WORLD.rank == 2 else 2, tag=7)  # <- here: receive


def flush_log(idle: int) -> None:
    # Like many extension modules, PyDLL keeps the GIL during a call.
    ctypes.PyDLL(None).read(idle, ctypes.create_string_buffer(1), 1)  # <- here: gil


def log_in_background() -> None:
    done: queue.Queue[None] = queue.Queue()
    threading.Thread(target=flush_log, args=(os.pipe()[0],), daemon=True).start()
    while True:
        try:
            return done.get(timeout=0.05)
        except queue.Empty:
            continue


def load_tile(tile: int) -> int:
    if tile < 0:
        threading.Event().wait()  # <- here: worker
    return tile


def load_tiles(tiles: list[int]) -> int:
    with multiprocessing.get_context("fork").Pool(2) as pool:
        return sum(pool.map(load_tile, tiles))


def advance(step: int) -> float:
    faulty = step == 3 and WORLD.rank == 2
    if MODE == "receive" and step == 3 and WORLD.rank >= 2:
        swap_edges()
    if MODE == "gil" and faulty:
        log_in_background()
    if MODE in ("worker", "healthy") and step == 3:
        load_tiles([1, -1 if MODE == "worker" and faulty else 2])
    return converge(float("nan") if MODE == "loop" and faulty else 1.0)


def main() -> None:
    for step in range(6):
        WORLD.allreduce(advance(step))
    print("done", flush=True)


if __name__ == "__main__":
    main()
