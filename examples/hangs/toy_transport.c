/* Stands in for a network layer that leaks flow-control credits. When they are gone, every rank that enters
 * MPI_Allreduce waits for one, asleep or polling. network.c uses it. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <poll.h>

static volatile int credits = 20;
static int polling;

void toy_transport_poll_for_credit(int poll) { polling = poll; }

__attribute__((noinline)) static void take_credit(void) {
    while (credits == 0)
        if (!polling) poll(0, 0, -1);
    credits--;
}

/* Both names, as in a real MPI library. */
#pragma weak MPI_Allreduce = PMPI_Allreduce
int PMPI_Allreduce(const void *in, void *out, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
    __typeof__(PMPI_Allreduce) *allreduce = dlsym(RTLD_NEXT, "PMPI_Allreduce");
    take_credit();
    return allreduce(in, out, count, type, op, comm);
}
