/* What the example programs share: arguments, a clock, and work that the optimiser cannot remove. */
#pragma once
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static int rank, size;

static inline int mode_is(int argc, char **argv, const char *mode) {
    return argc > 1 && strcmp(argv[1], mode) == 0;
}

static inline double number_or(int argc, char **argv, int index, double fallback) {
    return argc > index ? atof(argv[index]) : fallback;
}

static inline double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + 1e-9 * t.tv_nsec;
}

/* A million iterations take a few milliseconds. */
static inline void work(long iterations) {
    static volatile double state = 1;
    double x = state;
    for (long i = 0; i < iterations; i++) x = x * 0.999 + 0.5;
    state = x;
}

static inline void work_for(double seconds) {
    for (double end = now() + seconds; now() < end;) work(200000);
}

/* Rank 0 prints a line at once, even into a pipe. */
static inline void say(const char *line) {
    if (rank != 0) return;
    puts(line);
    fflush(stdout);
}

/* The largest of all ranks' values, so that all take the same decision. */
static inline double agree_on(double value) {
    double largest;
    MPI_Allreduce(&value, &largest, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return largest;
}

static inline void start(int *argc, char ***argv) {
    MPI_Init(argc, argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
}

/* Some healthy communication before the trouble starts. */
static inline void warm_up(void) {
    for (int i = 0; i < 10; i++) agree_on(i);
    say("ready");
}

static inline int finish(void) {
    MPI_Barrier(MPI_COMM_WORLD);
    say("done");
    return MPI_Finalize();
}
