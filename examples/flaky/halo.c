/* A ring of ranks that exchange halos, with two faults to hunt for.
 *   halo [CHANCE]
 * All send before they receive, which deadlocks when the halo is large, as it is with that chance (1).
 * HALO_POST=early posts the receive first. A table has room for MOST_RANKS ranks. */
#include "../common.h"
#include <assert.h>
#include <unistd.h>

#ifndef MOST_RANKS
#define MOST_RANKS 4
#endif

/* Far above any eager limit, so that a send waits for its receive. */
enum { LARGE = 1 << 20 };
static double incoming[LARGE], outgoing[LARGE];
static volatile int neighbours[MOST_RANKS];

static void find_neighbours(void) {
    assert(rank < MOST_RANKS);
    neighbours[rank] = (rank + 1) % size;
}

static void exchange_halo(int count, int posts_early) {
    MPI_Request request;
    int from = (rank + size - 1) % size;
    if (posts_early) MPI_Irecv(incoming, count, MPI_DOUBLE, from, 1, MPI_COMM_WORLD, &request);
    MPI_Send(outgoing, count, MPI_DOUBLE, neighbours[rank], 1, MPI_COMM_WORLD);
    if (!posts_early) MPI_Irecv(incoming, count, MPI_DOUBLE, from, 1, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv) {
    start(&argc, &argv);
    find_neighbours();
    warm_up();
    srand48(getpid() ^ (long)(1e6 * now()));
    int is_large = agree_on(rank == 0 && drand48() < number_or(argc, argv, 1, 1));
    const char *post = getenv("HALO_POST");
    exchange_halo(is_large ? LARGE : 1, post && strcmp(post, "early") == 0);
    return finish();
}
