/* What --check-heap costs and how much it guards. Each line is a figure, its unit and its name.
   Costs are against the C library's own entry points in the same process, in short turns. */
#include "../../../../examples/common.h"
#include <malloc.h>
#include <stdint.h>
#include <sys/resource.h>
#include <unistd.h>

void *__libc_malloc(size_t);
void __libc_free(void *);

#define KEEP __attribute__((noipa))

/* Whether a write just past the end of a block would fault. glibc's own blocks have room to spare. */
static int is_guarded(char *block, size_t size) {
    return malloc_usable_size(block) == size && (uintptr_t)(block + size) % getpagesize() == 0;
}

/* Time on the CPU, which other users of the machine disturb less than they do the clock. */
static double cpu_time(void) {
    struct timespec t;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &t);
    return t.tv_sec + 1e-9 * t.tv_nsec;
}

/* Steps that each make a temporary array, pass over it a few times, and free it. */
KEEP double turn(void *(*obtain)(size_t), void (*release)(void *), long cells, int passes, long steps) {
    double began = cpu_time();
    for (long step = 0; step < steps; step++) {
        volatile double *field = obtain(cells * sizeof *field);
        for (int pass = 0; pass < passes; pass++)
            for (long i = 0; i < cells; i++) field[i] = i;
        release((void *)field);
    }
    return cpu_time() - began;
}

/* The first two seconds are left out, in which the opening credit is spent. The guarded side runs for
   half the time and earns credit for all of it, so its share of the cost comes out doubled. */
static void cost(const char *name, long cells, int passes, long steps) {
    double direct = 0, checked = 0, turns = 0;
    for (double began = now(); now() < began + 6;) {
        double one = turn(__libc_malloc, __libc_free, cells, passes, steps);
        double other = turn(malloc, free, cells, passes, steps);
        if (now() > began + 2) direct += one, checked += other, turns++;
    }
    if (passes == 0) printf("%f ns %s, added to %.0f ns\n", 1e9 * (checked - direct) / turns / steps, name, 1e9 * direct / turns / steps);
    else printf("%f %% %s, added\n", 100 * (checked / direct - 1), name);
}

static void share_at(double rate) {
    double made = 0, guarded = 0, seen = 0;
    for (double began = now(), t; (t = now() - began) < 6;)
        for (; made < rate * t; made++) {
            char *block = malloc(64);
            if (t > 2) guarded += is_guarded(block, 64), seen++;
            free(block);
        }
    printf("%f %% guarded at the end, of %.0f short-lived blocks a second\n", 100 * guarded / seen, rate);
}

static void share_of(long count, size_t size) {
    double guarded = 0;
    for (long i = 0; i < count; i++) guarded += is_guarded(malloc(size), size);
    printf("%f %% guarded at the end, of %ld lasting blocks of %zu bytes\n", 100 * guarded / count, count, size);
}

int main(int argc, char **argv) {
    struct rusage usage;
    double began = cpu_time();
    start(&argc, &argv);
    if (mode_is(argc, argv, "start")) {
        getrusage(RUSAGE_SELF, &usage);
        printf("%f ms CPU time of MPI_Init\n", 1e3 * (cpu_time() - began));
        printf("%f MB resident after MPI_Init\n", usage.ru_maxrss * 1024 / 1e6);
    }
    if (mode_is(argc, argv, "pair")) cost("malloc and free of 64 bytes", 8, 0, 100000);
    if (mode_is(argc, argv, "small")) cost("a loop with a temporary of 8 KB", 1000, 10, 500);
    if (mode_is(argc, argv, "large")) cost("a loop with a temporary of 8 MB", 1000000, 10, 1);
    if (mode_is(argc, argv, "rate")) share_at(number_or(argc, argv, 2, 0));
    if (mode_is(argc, argv, "lasting")) share_of(number_or(argc, argv, 2, 0), number_or(argc, argv, 3, 0));
    return MPI_Finalize();
}
