"""A Charm++ job whose pieces of a tree each post one message in every step, through liblayer.so.

usage: charmrun +p2 python gravity.py STEPS SECONDS_A_STEP
"""

import ctypes
import time

from charm4py import Chare, Group, charm


class TreePiece(Chare):
    def __init__(self) -> None:
        self.layer = ctypes.CDLL("liblayer.so")
        self.layer.start_layer()

    def walk(self) -> None:
        if charm.myPe() % 2 == 0:
            self.layer.send_particles()
        else:
            self.layer.request_node()


def main(arguments: list[str]) -> None:
    pieces = Group(TreePiece)
    pieces.walk(awaitable=True).get()
    began = time.monotonic()
    for step in range(int(arguments[1])):
        time.sleep(max(0, began + step * float(arguments[2]) - time.monotonic()))
        pieces.walk(awaitable=True).get()
        if step % 50 == 0:
            print(f"step {step}", flush=True)
    print("done", flush=True)
    charm.exit()


charm.start(main)
