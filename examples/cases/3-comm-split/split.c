/* A correct program, which splits its ranks into two rows. */
#include "../../common.h"

__attribute__((noinline)) static void make_rows(MPI_Comm *row) {
    if (MPI_Comm_split(MPI_COMM_WORLD, rank % 2, rank, row) != MPI_SUCCESS) abort(); /* <- here */
}

int main(int argc, char **argv) {
    MPI_Comm row;
    start(&argc, &argv);
    make_rows(&row);
    MPI_Comm_free(&row);
    return finish();
}
