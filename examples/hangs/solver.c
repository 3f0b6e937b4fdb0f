/* A NaN keeps rank 2 of a halo-exchange solver in a loop. Its neighbours wait for it, and the rest for them.
 *   solver [limiter|newton] [HEALTHY_SECONDS]
 * The limiter's loop calls nothing; Newton's spends most of its time in a function that does return. */
#include "../halo.h"
#include <math.h>

enum { CELLS = 1000 };

static void limit_slopes(double *u) {
    for (int i = 1; i < CELLS; i++) {
        double slope = u[i + 1] - u[i];
        while (!(fabs(slope) <= 2)) slope /= 2; /* <- here: limiter */
        u[i + 1] = u[i] + slope;
    }
}

__attribute__((noipa)) double pressure(double density) {
    return density + density / (8 + density * density);
}

static void invert_pressure(double *u) {
    for (int i = 1; i <= CELLS; i++) {
        double x = u[i], error;
        for (long n = 0; !(fabs(error = pressure(x) - u[i]) < 1e-6); n++) x -= error / (1 + n / 50); /* <- here: newton */
        u[i] = x;
    }
}

int main(int argc, char **argv) {
    start(&argc, &argv);
    double *u = new_field(CELLS), began = now(), healthy = number_or(argc, argv, 2, 0.5);
    int newton = mode_is(argc, argv, "newton");
    for (int step = 0, refined = 0; step < 1000000000; step++) {
        if (newton) invert_pressure(u);
        else limit_slopes(u);
        exchange_halo(u, CELLS);
        diffuse(u, CELLS);
        if (agree_on(now() - began) > healthy && !refined++) {
            say("ready to refine the mesh");
            if (rank == 2) u[CELLS / 2] = NAN;
        }
    }
    return finish();
}
