/* After five seconds at full speed, rank 2 needs 50 times as long for each step. The job still finishes.
 *   slowdown [SLOW_SECONDS] [poll] */
#include "../halo.h"

enum { CELLS = 1000, FAST_SECONDS = 5 };

__attribute__((noinline)) void react(int substeps) {
    for (int i = 0; i < substeps; i++) work(2000000);
}

static void poll_for_everyone(void) {
    MPI_Request request;
    MPI_Ibarrier(MPI_COMM_WORLD, &request);
    for (int done = 0; !done;) MPI_Test(&request, &done, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv) {
    start(&argc, &argv);
    double *u = new_field(CELLS), began = now(), end = FAST_SECONDS + number_or(argc, argv, 1, 20);
    int steps[2] = {0, 0};
    for (double elapsed = 0; elapsed < end; elapsed = agree_on(now() - began)) {
        int stiff = elapsed > FAST_SECONDS;
        react(stiff && rank == 2 ? 50 : 1);
        if (argc > 2) poll_for_everyone();
        exchange_halo(u, CELLS);
        diffuse(u, CELLS);
        steps[stiff]++;
    }
    if (rank == 0) printf("%d fast steps, %d slow steps\n", steps[0], steps[1]);
    return finish();
}
