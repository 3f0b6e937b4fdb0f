/* Rank 2 alone takes an error path, and so leaves the sequence of collectives that the others follow.
 *   collectives mismatch|finalize */
#include "../common.h"

static void write_error_dump(void) {
    MPI_Barrier(MPI_COMM_WORLD); /* <- here: mismatch */
    puts("dumped");
}

static void give_up(void) {
    MPI_Finalize(); /* <- here: finalize */
    exit(0);
}

int main(int argc, char **argv) {
    start(&argc, &argv);
    warm_up();
    if (rank == 2) {
        if (mode_is(argc, argv, "finalize")) give_up();
        else write_error_dump();
    }
    agree_on(rank);
    return finish();
}
