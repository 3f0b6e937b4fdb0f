/* Diffusion on a ring of ranks. Each owns u[1..cells], and copies of its neighbours' edges around them. */
#pragma once
#include "common.h"

enum { LEFTWARD = 3, RIGHTWARD = 4 };

static inline double *new_field(int cells) {
    double *u = calloc(cells + 2, sizeof *u);
    for (int i = 1; i <= cells; i++) u[i] = 1 + (rank + i) % 7;
    return u;
}

static inline void exchange_halo(double *u, int cells) {
    int left = (rank + size - 1) % size, right = (rank + 1) % size;
    MPI_Request requests[4];
    MPI_Status statuses[4];
    MPI_Irecv(&u[0], 1, MPI_DOUBLE, left, RIGHTWARD, MPI_COMM_WORLD, &requests[0]);
    MPI_Irecv(&u[cells + 1], 1, MPI_DOUBLE, right, LEFTWARD, MPI_COMM_WORLD, &requests[1]);
    MPI_Isend(&u[1], 1, MPI_DOUBLE, left, LEFTWARD, MPI_COMM_WORLD, &requests[2]);
    MPI_Isend(&u[cells], 1, MPI_DOUBLE, right, RIGHTWARD, MPI_COMM_WORLD, &requests[3]);
    MPI_Waitall(4, requests, statuses);
}

/* Returns the largest new value. */
static inline double diffuse(double *u, int cells) {
    double previous = u[0], peak = 0;
    for (int i = 1; i <= cells; i++) {
        double old = u[i];
        u[i] += 0.25 * (previous - 2 * old + u[i + 1]);
        previous = old;
        if (u[i] > peak) peak = u[i];
    }
    return peak;
}
