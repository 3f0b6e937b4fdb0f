/* Stands in for a system's network driver, which makes a table of routes when a communicator is split.
 * Release 1 gives it a fixed size. Every second job has scattered nodes, which need two routes each. */
#include <mpi.h>
#include <stdlib.h>

enum { FIXED_ROUTES = 6 };
struct route {
    char hops[512];
};

__attribute__((noipa)) static void fill_routes(volatile struct route *table, int routes) {
    for (int i = 0; i < routes; i++)
        for (size_t hop = 0; hop < sizeof table->hops; hop++) table[i].hops[hop] = -1;
}

__attribute__((noipa)) static void plan_routes(int ranks) {
    const char *job = getenv("JOB_NUMBER");
    int routes = job && atoi(job) % 2 == 0 ? 2 * ranks : ranks;
    struct route *table = malloc((RELEASE == 1 ? FIXED_ROUTES : routes) * sizeof *table);
    fill_routes(table, routes);
    free(table); /* <- here */
}

int MPI_Comm_split(MPI_Comm old, int colour, int key, MPI_Comm *new) {
    int rank, ranks;
    PMPI_Comm_rank(old, &rank);
    PMPI_Comm_size(old, &ranks);
    if (rank == ranks - 1) plan_routes(ranks);
    return PMPI_Comm_split(old, colour, key, new);
}
