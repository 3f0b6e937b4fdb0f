"""A Charm++ job: one chare on each process, and a reduction after each step.

lost     the chare on process 2 never contributes, so every scheduler ends up idle
loop     it loops for ever instead
healthy  all but the first work for several seconds without a word, while its scheduler idles
"""

import time

from charm4py import Chare, Future, Group, Reducer, charm


def relax(seconds: float) -> None:
    end = time.monotonic() + seconds
    while time.monotonic() < end:  # <- here: loop
        pass


class Cell(Chare):
    def step(self, done: Future, mode: str) -> None:
        if charm.myPe() == 2 and mode == "lost":
            return
        if charm.myPe() == 2 and mode == "loop":
            relax(float("inf"))
        if charm.myPe() != 0 and mode == "healthy":
            relax(6)
        self.reduce(done, 1, Reducer.sum)


def main(arguments: list[str]) -> None:
    cells = Group(Cell)
    for mode in ["", "", "", arguments[1]]:
        done = Future()
        cells.step(done, mode)
        print("ready" if mode else "step", flush=True)
        done.get()
    print("done", flush=True)
    charm.exit()


charm.start(main)
