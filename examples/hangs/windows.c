/* One-sided synchronisation that never ends.
 *   fence   rank 2 skips a fence
 *   post    rank 0 skips the post that the others' epochs need
 *   wait    rank 2 skips the epoch that rank 0 waits for
 *   lock    rank 2 keeps a lock while it goes on to a barrier
 *   holder  rank 2 loops while it holds a lock
 */
#include "../common.h"

#define APART __attribute__((noinline, noclone))

static MPI_Win window;
static volatile int converged;

APART static void end_step(void) {
    MPI_Barrier(MPI_COMM_WORLD); /* <- here: end_step */
    converged = 0;
}

APART static void refine(void) {
    while (!converged) {} /* <- here: holder */
}

/* Rank 0 is the target of all the others. */
APART static void gather(int skipper) {
    MPI_Group world, peers;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    (rank == 0 ? MPI_Group_excl : MPI_Group_incl)(world, 1, (int[]){0}, &peers);
    if (rank == 0 && rank != skipper) {
        MPI_Win_post(peers, 0, window);
        MPI_Win_wait(window); /* <- here: wait */
    } else if (rank != skipper) {
        MPI_Win_start(peers, 0, window);
        MPI_Put(&rank, 1, MPI_INT, 0, rank, 1, MPI_INT, window);
        MPI_Win_complete(window);
    }
    MPI_Group_free(&peers);
    MPI_Group_free(&world);
}

static void take_lock(void) {
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
    MPI_Put(&rank, 1, MPI_INT, 0, 0, 1, MPI_INT, window);
    MPI_Win_flush(0, window);
}

int main(int argc, char **argv) {
    int *inbox;
    start(&argc, &argv);
    MPI_Win_allocate(size * sizeof *inbox, sizeof *inbox, MPI_INFO_NULL, MPI_COMM_WORLD, &inbox, &window);
    gather(-1);
    warm_up();
    if (mode_is(argc, argv, "fence")) {
        MPI_Win_fence(0, window);
        if (rank != 2) MPI_Win_fence(0, window);
    } else if (mode_is(argc, argv, "post") || mode_is(argc, argv, "wait")) {
        gather(mode_is(argc, argv, "post") ? 0 : 2);
    } else {
        if (rank == 2) take_lock();
        MPI_Barrier(MPI_COMM_WORLD);
        if (rank == 2 && mode_is(argc, argv, "holder")) refine();
        if (rank != 2) take_lock(), MPI_Win_unlock(0, window);
    }
    end_step();
    MPI_Win_free(&window);
    return finish();
}
