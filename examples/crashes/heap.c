/* Rank 1 misuses the heap in a way that the C library's allocator lets pass, or notices far too late.
     rankle run --check-heap -- mpirun -n 4 ./heap MODE
   MODE is overflow, large, aligned, padding, use-after-free, double-free, or none. */
#include "../common.h"

#define KEEP __attribute__((noipa))

static inline __attribute__((always_inline)) double *new_field(long cells) {
    double *field = malloc(cells * sizeof *field); /* <- here: allocation */
    if (!field) abort();
    return field;
}

KEEP void fill(volatile double *field, long cells) {
    for (long i = 0; i < cells; i++) field[i] = i; /* <- here: fill */
}

KEEP void discard(double *field) {
    free(field); /* <- here: free */
    work(1);
}

KEEP void step(int argc, char **argv, int faulty) {
#define DOES(mode) (faulty && mode_is(argc, argv, mode))
    /* An odd number of doubles leaves eight bytes of padding, since a block is aligned to 16. */
    long cells = mode_is(argc, argv, "large") ? 1000000 : mode_is(argc, argv, "padding") ? 101 : 100;
    double *field = new_field(cells), *halo;
    if (posix_memalign((void **)&halo, 64, 4096)) abort(); /* <- here: aligned */
    fill(field, cells + (DOES("overflow") || DOES("large") || DOES("padding")));
    fill(halo, 512 + DOES("aligned"));
    discard(halo);
    discard(field);
    if (DOES("use-after-free")) fill(field, 1);
    if (DOES("double-free")) discard(field);
}

int main(int argc, char **argv) {
    start(&argc, &argv);
    warm_up();
    for (int i = 0; i < 5; i++) {
        step(argc, argv, rank == 1 && i == 3);
        agree_on(i);
    }
    return finish();
}
