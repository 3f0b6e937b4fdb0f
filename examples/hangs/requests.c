/* Rank 1 skips a send or a collective and goes on to a barrier; each mode waits for it in another way.
 *   requests waitall|waitany|persistent|iprobe|testall|inter|ibcast */
#include "../common.h"
#include <unistd.h>

static int in[2], out;
static MPI_Request requests[4];

/* Rank 2 has its other neighbour's message, and both of its own sends are complete. */
static void exchange_on_ring(MPI_Comm ring, int persistent, int step) {
    int left, right, skip = rank == 1 && step == 3;
    MPI_Cart_shift(ring, 0, 1, &left, &right);
    if (persistent) {
        if (step == 0) {
            MPI_Recv_init(&in[0], 1, MPI_INT, left, 1, ring, &requests[0]);
            MPI_Recv_init(&in[1], 1, MPI_INT, right, 2, ring, &requests[1]);
            MPI_Send_init(&out, 1, MPI_INT, left, 2, ring, &requests[2]);
            MPI_Send_init(&out, 1, MPI_INT, right, 1, ring, &requests[3]);
        }
        MPI_Startall(4 - skip, requests);
        MPI_Waitall(4, requests, MPI_STATUSES_IGNORE); /* <- here: persistent */
        out = in[0] > 0;
        return;
    }
    MPI_Irecv(&in[0], 1, MPI_INT, left, 1, ring, &requests[0]);
    MPI_Irecv(&in[1], 1, MPI_INT, right, 2, ring, &requests[1]);
    MPI_Isend(&out, 1, MPI_INT, left, 2, ring, &requests[2]);
    if (!skip) MPI_Isend(&out, 1, MPI_INT, right, 1, ring, &requests[3]);
    MPI_Waitall(4 - skip, requests, MPI_STATUSES_IGNORE); /* <- here: waitall */
    out = in[1] < 0;
}

static void collect(int test) {
    int index, done = 0;
    MPI_Irecv(&in[0], 1, MPI_INT, 3, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Irecv(&in[1], 1, MPI_INT, 1, 0, MPI_COMM_WORLD, &requests[1]);
    while (test && !done) MPI_Testall(2, requests, &done, MPI_STATUSES_IGNORE); /* <- here: testall */
    for (int i = 0; i < 2; i++) MPI_Waitany(2, requests, &index, MPI_STATUS_IGNORE); /* <- here: waitany */
}

static void nap_until_message(void) {
    for (int arrived = 0; !arrived; MPI_Iprobe(1, 0, MPI_COMM_WORLD, &arrived, MPI_STATUS_IGNORE))
        usleep(10000); /* <- here: iprobe */
}

/* World rank 1 is the first of the odd ranks, and so the even ranks' remote rank 0. */
static void couple(void) {
    MPI_Comm half, bridge;
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, rank, &half);
    MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, 1 - rank % 2, 9, &bridge);
    if (rank == 2) MPI_Recv(in, 1, MPI_INT, 0, 0, bridge, MPI_STATUS_IGNORE); /* <- here: inter */
}

static void broadcast(void) {
    MPI_Comm copy;
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    if (rank == 1) return;
    MPI_Ibcast(&out, 1, MPI_INT, 1, copy, requests);
    MPI_Wait(requests, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv) {
    start(&argc, &argv);
    warm_up();
    if (mode_is(argc, argv, "inter")) {
        couple();
    } else if (mode_is(argc, argv, "ibcast")) {
        broadcast();
    } else if (mode_is(argc, argv, "iprobe")) {
        if (rank == 2) nap_until_message();
    } else if (mode_is(argc, argv, "waitany") || mode_is(argc, argv, "testall")) {
        if (rank == 3) MPI_Send(&out, 1, MPI_INT, 2, 0, MPI_COMM_WORLD);
        if (rank == 2) collect(mode_is(argc, argv, "testall"));
    } else {
        MPI_Comm ring;
        MPI_Cart_create(MPI_COMM_WORLD, 1, &size, (int[]){1}, 0, &ring);
        for (int step = 0; step < 4; step++) exchange_on_ring(ring, mode_is(argc, argv, "persistent"), step);
    }
    return finish();
}
