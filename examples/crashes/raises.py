"""Rank 2 raises an exception, and the others wait for it in a collective."""

from mpi4py import MPI


def read_boundary(rank: int) -> float:
    values = {0: 1.0, 1: 0.5, 3: 0.25}
    return values[rank]  # <- here


def main() -> None:
    world = MPI.COMM_WORLD
    for _ in range(10):
        world.Barrier()
    world.allreduce(read_boundary(world.rank))


main()
