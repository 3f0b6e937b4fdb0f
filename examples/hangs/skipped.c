/* Rank 2 alone leaves something out, and ranks that did their part are the ones that wait.
 *   skipped reduce|allreduce|exchange|result */
#include "../halo.h"

static volatile int converged;

static void iterate(void) {
    while (!converged) {} /* <- here: result */
}

int main(int argc, char **argv) {
    start(&argc, &argv);
    warm_up();
    double *u = new_field(10), total;
    if (mode_is(argc, argv, "reduce")) {
        /* The other ranks' parts are buffered, so they finish too, and only the root waits. */
        if (rank != 2) MPI_Reduce(&u[1], &total, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
    } else if (mode_is(argc, argv, "result")) {
        if (rank == 2) iterate();
        if (rank != 0) MPI_Send(&u[1], 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD);
        for (int i = 1; rank == 0 && i < size; i++)
            MPI_Recv(&total, 1, MPI_DOUBLE, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else {
        for (int step = 0; step < 10; step++) {
            int skips = rank == 2 && step == 5;
            if (!(skips && mode_is(argc, argv, "exchange"))) exchange_halo(u, 10);
            if (!(skips && mode_is(argc, argv, "allreduce"))) agree_on(diffuse(u, 10));
        }
    }
    MPI_Finalize();
    return 0;
}
