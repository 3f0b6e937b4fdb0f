/* The halo solver, in blocks of steps that alternately pass the probe and go through it.
 * Prints the microseconds of a step on each side, for each pair of blocks. */
#include "sides.h"

#include "../../../../examples/halo.h"

enum { PAIRS = 2000, STEPS = 20, CELLS = 50000 };

int main(int argc, char **argv) {
    static double took[PAIRS][2];
    find_sides();
    start(&argc, &argv);
    double *u = new_field(CELLS);
    for (int block = 0; block < 2 * PAIRS; block++) {
        int pair = block / 2, which = (block + pair) % 2;
        side = &sides[which];
        double began = now();
        for (int step = 0; step < STEPS; step++) {
            exchange_halo(u, CELLS);
            agree_on(diffuse(u, CELLS));
        }
        took[pair][which] = (now() - began) * 1e6 / STEPS;
    }
    for (int pair = 0; rank == 0 && pair < PAIRS; pair++) printf("%f %f step\n", took[pair][DIRECT], took[pair][PROBED]);
    return MPI_Finalize();
}
