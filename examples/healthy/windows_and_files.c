/* Every kind of epoch and of collective I/O, with its results checked, for as many seconds as the argument says. */
#include "../common.h"

#define CHECK(condition) ((condition) ? (void)0 : (void)(fprintf(stderr, "line %d\n", __LINE__), MPI_Abort(MPI_COMM_WORLD, 1)))

static void epochs(int step) {
    int *inbox, flag = 0, one = 1, left = (rank + size - 1) % size, right = (rank + 1) % size;
    MPI_Win window;
    MPI_Group world, origin, target;
    MPI_Win_allocate(4 * sizeof *inbox, sizeof *inbox, MPI_INFO_NULL, MPI_COMM_WORLD, &inbox, &window);
    memset(inbox, 0, 4 * sizeof *inbox);
    MPI_Win_fence(0, window);
    MPI_Put(&rank, 1, MPI_INT, right, 0, 1, MPI_INT, window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    CHECK(inbox[0] == left);

    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 1, &left, &origin);
    MPI_Group_incl(world, 1, &right, &target);
    MPI_Win_post(origin, 0, window);
    MPI_Win_start(target, 0, window);
    MPI_Put(&rank, 1, MPI_INT, right, 1, 1, MPI_INT, window);
    MPI_Win_complete(window);
    if (step % 2) MPI_Win_wait(window);
    while (step % 2 == 0 && !flag) MPI_Win_test(window, &flag);
    CHECK(inbox[1] == left);
    MPI_Win_post(MPI_GROUP_EMPTY, 0, window);
    MPI_Win_wait(window);
    MPI_Group_free(&origin), MPI_Group_free(&target), MPI_Group_free(&world);
    MPI_Barrier(MPI_COMM_WORLD);

    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
    MPI_Accumulate(&one, 1, MPI_INT, 0, 2, 1, MPI_INT, MPI_SUM, window);
    MPI_Win_unlock(0, window);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_lock_all(0, window);
    MPI_Get(&flag, 1, MPI_INT, 0, 2, 1, MPI_INT, window);
    MPI_Win_flush_all(window);
    MPI_Win_unlock_all(window);
    CHECK(flag == size);
    MPI_Win_free(&window);
}

static void input_and_output(void) {
    int read = -1;
    MPI_File file;
    MPI_Request request;
    MPI_Status *none = MPI_STATUS_IGNORE;
    CHECK(MPI_File_open(MPI_COMM_WORLD, "absent.dat", MPI_MODE_RDONLY, MPI_INFO_NULL, &file) != MPI_SUCCESS);
    CHECK(!MPI_File_open(MPI_COMM_WORLD, "field.dat", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file));
    CHECK(!MPI_File_set_size(file, 0));
    CHECK(!MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL));
    CHECK(!MPI_File_write_at_all(file, rank, &rank, 1, MPI_INT, none));
    CHECK(!MPI_File_iwrite_at_all(file, size + rank, &rank, 1, MPI_INT, &request));
    MPI_Wait(&request, none);
    CHECK(!MPI_File_write_at_all_begin(file, 2 * size + rank, &rank, 1, MPI_INT));
    CHECK(!MPI_File_write_at_all_end(file, &rank, none));
    CHECK(!MPI_File_sync(file));
    for (int part = 0; part < 3; part++, read = -1) {
        CHECK(!MPI_File_read_at_all_begin(file, part * size + rank, &read, 1, MPI_INT));
        CHECK(!MPI_File_read_at_all_end(file, &read, none) && read == rank);
    }
    CHECK(!MPI_File_close(&file));
}

int main(int argc, char **argv) {
    start(&argc, &argv);
    input_and_output();
    double end = now() + number_or(argc, argv, 1, 0);
    for (int step = 0; agree_on(now() < end) || step < 2; step++) epochs(step);
    return finish();
}
