/* Rank 2 fails in step 20 of a solver, in the way that the argument names. See `fail` for the ways.
   With a second argument "all", every rank does. */
#include "../halo.h"
#include <assert.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#define APART __attribute__((noinline))

static volatile int zero;
static int *volatile nowhere;

APART static void store_flux(void) {
    *nowhere = 1; /* <- here: segfault */
}

APART static int cells_per_block(int cells) {
    return cells / zero; /* <- here: divide */
}

APART static void check_density(double density) {
    assert(density > 0); /* <- here: assert */
}

APART static void give_up(void) {
    fprintf(stderr, "rank %d: negative density in cell 7\n", rank);
    MPI_Abort(MPI_COMM_WORLD, 3); /* <- here: abort */
    zero = 0;
}

APART static void leave(int code) {
    if (code) fputs("cannot open the restart file\n", stderr);
    exit(code); /* <- here: exit */
}

APART static void send_to_nobody(void) {
    MPI_Send(&size, 1, MPI_INT, size + 5, 0, MPI_COMM_WORLD); /* <- here: usage */
    zero = 0;
}

APART static int refine(int level) {
    volatile char cells[200];
    cells[0] = level;
    return zero ? 0 : refine(level + 1) + cells[0]; /* <- here: recursion */
}

static void *refine_in_thread(void *unused) {
    zero = refine(0);
    return unused;
}

/* Damages the size of the block behind it. With a second thread, free holds a lock when it notices. */
APART static void resize_buffers(void) {
    char *volatile first = malloc(5000), *volatile second = malloc(5000), *volatile third = malloc(5000);
    memset(first, 0, 5016 + zero);
    *(volatile size_t *)(second - 8) = 5008;
    free(first); /* <- here: heap */
    free(second);
    free(third);
}

static void on_fault(int signal) {
    static const char line[] = "the program's handler ran\n";
    (void)!write(1, line, sizeof line - 1);
    _exit(100 + signal);
}

static void freeze(int signal) {
    while (signal) pause();
}

static void fail(const char *how, int cells) {
    pthread_t thread;
    if (!strcmp(how, "handled")) signal(SIGSEGV, on_fault);
    if (!strcmp(how, "frozen")) signal(SIGSEGV, freeze);
    if (strstr("segfault handled frozen before start-up shutdown", how)) store_flux();
    if (!strcmp(how, "divide")) zero = cells_per_block(cells);
    if (!strcmp(how, "assert")) check_density(-cells);
    if (!strcmp(how, "abort")) give_up();
    if (!strcmp(how, "exit")) leave(5 + zero);
    if (!strcmp(how, "leave")) leave(zero);
    if (!strcmp(how, "usage")) send_to_nobody();
    if (!strcmp(how, "recursion")) zero = refine(0);
    if (!strcmp(how, "thread") && !pthread_create(&thread, NULL, refine_in_thread, NULL)) pthread_join(thread, NULL);
    if (!strcmp(how, "heap")) resize_buffers();
}

int main(int argc, char **argv) {
    const char *how = argc > 1 ? argv[1] : "segfault";
    int cells = 1000;
    if (mode_is(argc, argv, "before")) fail(how, cells);
    start(&argc, &argv);
    int victim = argc > 2 || rank == 2 % size;
    double *u = new_field(cells);
    MPI_Bcast(&cells, 1, MPI_INT, 0, MPI_COMM_WORLD);
    if (victim && mode_is(argc, argv, "start-up")) fail(how, cells);
    warm_up();
    for (int step = 0; step < 40 || mode_is(argc, argv, "endless"); step++) {
        if (victim && step == 20 && !mode_is(argc, argv, "shutdown")) fail(how, cells);
        exchange_halo(u, cells);
        agree_on(diffuse(u, cells));
    }
    finish();
    if (victim && mode_is(argc, argv, "shutdown")) fail(how, cells);
    return 0;
}
