/* The halo-exchange solver without a bug. Its result goes to stdout and its timing to stderr.
 *   solver [STEPS] [CELLS] */
#include "../halo.h"

int main(int argc, char **argv) {
    start(&argc, &argv);
    int steps = number_or(argc, argv, 1, 100), cells = number_or(argc, argv, 2, 10000);
    double *u = new_field(cells), peak = agree_on(0), began = now();
    for (int step = 0; step < steps; step++) {
        exchange_halo(u, cells);
        peak = agree_on(diffuse(u, cells));
    }
    if (rank == 0) {
        fprintf(stderr, "seconds %.6f\n", now() - began);
        printf("peak %.17g\n", peak);
    }
    return finish();
}
