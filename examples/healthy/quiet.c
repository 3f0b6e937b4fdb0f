/* Jobs that print nothing for a while, and may look hung, but are not.
 *   quiet communicate|compute|checkpoint|start-up|late-input|clock|master|overlap|one-sided [SECONDS] */
#include "../halo.h"
#include <unistd.h>

static void communicate(double seconds) {
    double *u = new_field(1000), began = now();
    while (agree_on(now() - began) < seconds) {
        exchange_halo(u, 1000);
        diffuse(u, 1000);
    }
}

/* The pauses stand for a slow file system, and keep the file small. */
static void write_checkpoint(double seconds) {
    static char block[1 << 16];
    FILE *file = fopen("checkpoint.dat", "w");
    for (double end = now() + seconds; now() < end; usleep(50000)) {
        if (!file || fwrite(block, sizeof block, 1, file) != 1 || fflush(file) != 0) exit(1);
    }
    fclose(file);
    remove("checkpoint.dat");
}

static void master_and_workers(double seconds) {
    int result = rank;
    if (rank == 0) {
        for (int i = 1; i < size; i++)
            MPI_Recv(&result, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else {
        work_for(seconds);
        MPI_Send(&result, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    }
}

/* Every rank polls for a message that its neighbour sends only at the end: a cycle, but not a deadlock. */
static void overlap(double seconds) {
    MPI_Request request;
    int message, arrived;
    MPI_Irecv(&message, 1, MPI_INT, (rank + 1) % size, 0, MPI_COMM_WORLD, &request);
    for (double end = now() + seconds; now() < end;) {
        work(20000);
        MPI_Test(&request, &arrived, MPI_STATUS_IGNORE);
    }
    MPI_Send(&rank, 1, MPI_INT, (rank + size - 1) % size, 0, MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void one_sided(double seconds) {
    MPI_Win window;
    int *inbox, next = (rank + 1) % size;
    MPI_Win_allocate(64, sizeof *inbox, MPI_INFO_NULL, MPI_COMM_WORLD, &inbox, &window);
    for (double end = now() + seconds; now() < end;) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, window);
        MPI_Put(&rank, 1, MPI_INT, next, 0, 1, MPI_INT, window);
        MPI_Win_unlock(next, window);
    }
    MPI_Win_free(&window);
}

int main(int argc, char **argv) {
    double seconds = number_or(argc, argv, 2, 5);
    /* One rank is late, as when it loads its libraries from a busy file system; the rest wait in MPI_Init. */
    const char *early_rank = getenv("PMI_RANK") ? getenv("PMI_RANK") : getenv("OMPI_COMM_WORLD_RANK");
    if (mode_is(argc, argv, "start-up") && (!early_rank || atoi(early_rank) == 2)) sleep(seconds);
    start(&argc, &argv);
    if (mode_is(argc, argv, "late-input") && rank == 0) sleep(seconds);
    warm_up();
    if (argc < 2 || mode_is(argc, argv, "communicate")) communicate(seconds);
    if (mode_is(argc, argv, "compute")) work_for(seconds);
    if (mode_is(argc, argv, "checkpoint") && rank == 0) write_checkpoint(seconds);
    for (double end = MPI_Wtime() + seconds; mode_is(argc, argv, "clock") && MPI_Wtime() < end;) {}
    if (mode_is(argc, argv, "master")) master_and_workers(seconds);
    if (mode_is(argc, argv, "overlap")) overlap(seconds);
    if (mode_is(argc, argv, "one-sided")) one_sided(seconds);
    return finish();
}
