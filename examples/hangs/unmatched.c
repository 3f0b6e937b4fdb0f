/* Rank 2 waits for a message that never comes, because rank 1 has gone on to a barrier with the rest.
 *   unmatched poll|tag|wildcard */
#include "../common.h"

static int particles;

static void poll_for_particles(void) {
    MPI_Request request;
    int arrived = 0;
    MPI_Irecv(&particles, 1, MPI_INT, 1, 7, MPI_COMM_WORLD, &request);
    while (!arrived) MPI_Test(&request, &arrived, MPI_STATUS_IGNORE); /* <- here: poll */
}

static void receive_particles(void) {
    MPI_Recv(&particles, 1, MPI_INT, 1, 8, MPI_COMM_WORLD, MPI_STATUS_IGNORE); /* <- here: tag */
    printf("%d particles from rank 1\n", particles);
}

static void receive_from_anyone(void) {
    MPI_Status status;
    MPI_Recv(&particles, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &status); /* <- here: wildcard */
    printf("%d particles from rank %d\n", particles, status.MPI_SOURCE);
}

int main(int argc, char **argv) {
    start(&argc, &argv);
    warm_up();
    /* The sender skips an empty message, which the receiver does not expect. */
    int leaving = mode_is(argc, argv, "tag") ? 3 : 0;
    if (rank == 1 && leaving > 0) MPI_Send(&leaving, 1, MPI_INT, 2, 7, MPI_COMM_WORLD);
    if (rank == 2) {
        if (mode_is(argc, argv, "tag")) receive_particles();
        else if (mode_is(argc, argv, "wildcard")) receive_from_anyone();
        else poll_for_particles();
    }
    return finish();
}
