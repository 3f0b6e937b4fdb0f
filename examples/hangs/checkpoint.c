/* Rank 2 has nothing to write, and so skips a collective write.
 *   barrier  it goes on to a barrier
 *   close    it goes on to close the file
 *   request  the write is non-blocking, and it goes on to a barrier
 *   split    the write is split, and it goes on to a barrier
 */
#include "../common.h"

static int cells[1 << 12];
enum { COUNT = sizeof cells / sizeof *cells };

int main(int argc, char **argv) {
    MPI_File file;
    MPI_Datatype stripes;
    MPI_Request request;
    start(&argc, &argv);
    MPI_File_open(MPI_COMM_WORLD, "checkpoint.dat", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    /* The ranks' parts interleave, so that no library lets each write its own. */
    MPI_Type_vector(COUNT, 1, size, MPI_INT, &stripes);
    MPI_Type_commit(&stripes);
    MPI_File_set_view(file, rank * sizeof *cells, MPI_INT, stripes, "native", MPI_INFO_NULL);
    warm_up();
    if (rank != 2 && mode_is(argc, argv, "request")) {
        MPI_File_iwrite_all(file, cells, COUNT, MPI_INT, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else if (rank != 2 && mode_is(argc, argv, "split")) {
        MPI_File_write_all_begin(file, cells, COUNT, MPI_INT);
        MPI_File_write_all_end(file, cells, MPI_STATUS_IGNORE);
    } else if (rank != 2) {
        MPI_File_write_all(file, cells, COUNT, MPI_INT, MPI_STATUS_IGNORE);
    }
    if (!mode_is(argc, argv, "close")) MPI_Barrier(MPI_COMM_WORLD); /* <- here: barrier */
    MPI_File_close(&file); /* <- here: close */
    return finish();
}
