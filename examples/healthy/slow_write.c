/* A collective write that takes six seconds. Link with the library from slow_storage.c. */
#include "../common.h"

extern int storage_delay;

int main(int argc, char **argv) {
    MPI_File file;
    start(&argc, &argv);
    MPI_File_open(MPI_COMM_WORLD, "field.dat", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    warm_up();
    storage_delay = 6;
    MPI_File_write_at_all(file, rank * sizeof rank, &rank, 1, MPI_INT, MPI_STATUS_IGNORE);
    storage_delay = 0;
    MPI_File_close(&file);
    return finish();
}
