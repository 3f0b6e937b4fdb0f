/* Lets one process call MPI through the probe or past it, so that both meet the same machine at the same time. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stdlib.h>

#define ROUTINES(X) X(Iprobe) X(Test) X(Irecv) X(Isend) X(Waitall) X(Sendrecv) X(Barrier) X(Allreduce)
#define FIELD(name) __typeof__(MPI_##name) *name;

enum { DIRECT, PROBED };
static struct { ROUTINES(FIELD) } sides[2], *side = &sides[PROBED];

/* The probe does not wrap MPI_Comm_rank, so that leads to the library itself. */
static void find_sides(void) {
    Dl_info where;
    dladdr(dlsym(RTLD_NEXT, "MPI_Comm_rank"), &where);
    void *library = dlopen(where.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
#define FIND(name) sides[DIRECT].name = dlsym(library, "MPI_" #name), sides[PROBED].name = MPI_##name;
    ROUTINES(FIND)
    if (sides[DIRECT].Test == sides[PROBED].Test) abort();
}

#define MPI_Iprobe side->Iprobe
#define MPI_Test side->Test
#define MPI_Irecv side->Irecv
#define MPI_Isend side->Isend
#define MPI_Waitall side->Waitall
#define MPI_Sendrecv side->Sendrecv
#define MPI_Barrier side->Barrier
#define MPI_Allreduce side->Allreduce
