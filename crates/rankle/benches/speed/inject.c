/* A solver with three stages, in one of which a fault is planted: inject FAULT RANK STEP STAGE.
   It writes the time of the fault to the file "planted". With the fault "none" it is healthy. */
#include "../../../../examples/halo.h"
#include <assert.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

static const char *fault;
static volatile int zero;
static int *volatile nowhere;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void note_time(void) {
    struct timespec t;
    clock_gettime(CLOCK_REALTIME, &t);
    FILE *file = fopen("planted", "w");
    fprintf(file, "%ld.%09ld", t.tv_sec, t.tv_nsec);
    fclose(file);
}

#define IS(name) (strcmp(fault, name) == 0)

/* A macro, so that the fault is in the stage's own function. */
#define STAGE(name) \
    __attribute__((noinline)) static void name(int planted) { \
        work(2000 * (1 + rand() % 20)); \
        if (!planted) return; \
        note_time(); \
        if (IS("null")) *nowhere = 1; \
        if (IS("wild-copy")) memcpy(nowhere + (1L << 40), fault, 3 + zero); \
        if (IS("bus")) *(volatile char *)mmap(NULL, 4096, PROT_WRITE, MAP_SHARED, fileno(tmpfile()), 0) = 1; \
        if (IS("divide")) zero = size / zero; \
        if (IS("trap")) __builtin_trap(); \
        if (IS("assert")) assert(zero); \
        if (IS("abort")) abort(); \
        if (IS("mpi-abort")) MPI_Abort(MPI_COMM_WORLD, 4); \
        if (IS("exit")) exit(2); \
        if (IS("bad-count")) MPI_Send(&size, -1, MPI_INT, 0, 0, MPI_COMM_WORLD); \
        if (IS("big-array")) { volatile char cells[(1L << 30) + zero]; cells[0] = 1, zero = cells[0]; } \
        if (IS("double-free")) { void *volatile block = malloc(5000); nowhere = malloc(5000); free(block), free(block); } \
        if (IS("loop")) while (!zero) {} \
        if (IS("mutex")) pthread_mutex_lock(&lock), pthread_mutex_lock(&lock); \
        if (IS("stray-send")) MPI_Ssend(&size, 1, MPI_INT, (rank + 1) % size, 9, MPI_COMM_WORLD); \
        zero = 0; \
    }

STAGE(reconstruct)
STAGE(limit_slopes)
STAGE(apply_sources)

int main(int argc, char **argv) {
    start(&argc, &argv);
    fault = argv[1];
    int victim = rank == atoi(argv[2]) && !IS("none"), when = atoi(argv[3]), stage = atoi(argv[4]);
    double *u = new_field(1000);
    srand(rank + when);
    for (int step = 0; step < when + 3; step++) {
        int now = victim && step == when;
        reconstruct(now && stage == 0);
        exchange_halo(u, 1000);
        limit_slopes(now && stage == 1);
        agree_on(diffuse(u, 1000));
        apply_sources(now && stage == 2);
    }
    return finish();
}
