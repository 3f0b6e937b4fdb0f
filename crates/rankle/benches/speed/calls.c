/* Prints the nanoseconds that each kind of MPI call takes on one rank, past the probe and through it:
 * the least of many short, alternating batches. */
#include "sides.h"

#include "../../../../examples/common.h"

enum { BATCHES = 400, CALLS = 2000 };

#define MEASURE(name, calls_per_round, round)                                    \
    do {                                                                         \
        double least[2] = {1e9, 1e9};                                            \
        for (int batch = 0; batch < BATCHES; batch++) {                          \
            side = &sides[batch % 2];                                            \
            double began = now();                                                \
            for (int i = 0; i < CALLS; i++) { round; }                           \
            double took = (now() - began) * 1e9 / CALLS / calls_per_round;       \
            if (took < least[batch % 2]) least[batch % 2] = took;                \
        }                                                                        \
        printf("%f %f %s\n", least[DIRECT], least[PROBED], name);                \
    } while (0)

int main(int argc, char **argv) {
    MPI_Request requests[2];
    MPI_Status statuses[2];
    int flag, in, out = 1;
    find_sides();
    start(&argc, &argv);
    MEASURE("failing Iprobe", 1, MPI_Iprobe(0, 1, MPI_COMM_WORLD, &flag, statuses));

    MPI_Irecv(&in, 1, MPI_INT, 0, 1, MPI_COMM_WORLD, requests);
    MEASURE("failing Test", 1, MPI_Test(requests, &flag, statuses));
    MPI_Cancel(requests);
    MPI_Wait(requests, statuses);

    MEASURE("Irecv, Isend or Waitall", 3,
            MPI_Irecv(&in, 1, MPI_INT, 0, 2, MPI_COMM_WORLD, &requests[0]);
            MPI_Isend(&out, 1, MPI_INT, 0, 2, MPI_COMM_WORLD, &requests[1]);
            MPI_Waitall(2, requests, statuses));
    MEASURE("Sendrecv", 1, MPI_Sendrecv(&out, 1, MPI_INT, 0, 3, &in, 1, MPI_INT, 0, 3, MPI_COMM_WORLD, statuses));
    MEASURE("Barrier", 1, MPI_Barrier(MPI_COMM_SELF));
    MEASURE("Allreduce", 1, MPI_Allreduce(&out, &in, 1, MPI_INT, MPI_SUM, MPI_COMM_SELF));
    return MPI_Finalize();
}
