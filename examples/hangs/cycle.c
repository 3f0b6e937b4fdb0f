/* Some ranks wait for each other in a circle, and the rest wait for them in a barrier.
 *   cycle receive|send|split */
#include "../common.h"

/* Far above any eager limit, so that a send waits for its receive. */
enum { LARGE = 1 << 20 };
static double incoming[LARGE], outgoing[LARGE];

static void receive_first(int from, int to) {
    MPI_Recv(incoming, 1, MPI_DOUBLE, from, 5, MPI_COMM_WORLD, MPI_STATUS_IGNORE); /* <- here: receive */
    MPI_Send(outgoing, 1, MPI_DOUBLE, to, 5, MPI_COMM_WORLD);
}

static void send_first(int from, int to) {
    MPI_Send(outgoing, LARGE, MPI_DOUBLE, to, 6, MPI_COMM_WORLD); /* <- here: send */
    MPI_Recv(incoming, LARGE, MPI_DOUBLE, from, 6, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

/* With four ranks, the odd half numbers world ranks 3 and 1 as 0 and 1. */
static void swap_within_half(void) {
    MPI_Comm half;
    int me;
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, -rank, &half);
    MPI_Comm_rank(half, &me);
    if (rank % 2 == 1 && me < 2) {
        MPI_Recv(incoming, 1, MPI_DOUBLE, 1 - me, 7, half, MPI_STATUS_IGNORE); /* <- here: split */
        MPI_Send(outgoing, 1, MPI_DOUBLE, 1 - me, 7, half);
    }
}

int main(int argc, char **argv) {
    start(&argc, &argv);
    warm_up();
    if (mode_is(argc, argv, "split")) {
        swap_within_half();
    } else if (rank >= 1 && rank <= 3) {
        int from = rank == 1 ? 3 : rank - 1, to = rank % 3 + 1;
        if (mode_is(argc, argv, "send")) send_first(from, to);
        else receive_first(from, to);
    }
    return finish();
}
