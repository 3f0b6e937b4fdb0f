/* Checks the results of the MPI calls that rankle's probe wraps, so that a wrapper which changes one is
 * noticed. Needs an even number of ranks. */
#include "../common.h"

#define WORLD MPI_COMM_WORLD
#define CHECK(condition)                                                                \
    do {                                                                                \
        if (!(condition)) {                                                             \
            fprintf(stderr, "rank %d, line %d: not %s\n", rank, __LINE__, #condition);  \
            MPI_Abort(WORLD, 1);                                                        \
        }                                                                               \
    } while (0)

/* MANY is more requests than a fixed-size table in a tool is likely to hold. */
enum { FEW = 4, MANY = 3000 };
static int left, right;

static void check_status(MPI_Status *status, int tag) {
    int count;
    MPI_Get_count(status, MPI_INT, &count);
    CHECK(status->MPI_SOURCE == left && status->MPI_TAG == tag && count == 1);
}

static void blocking_calls(void) {
    MPI_Status status;
    int in = -1, both = rank;
    if (rank % 2) MPI_Ssend(&rank, 1, MPI_INT, right, 1, WORLD);
    MPI_Recv(&in, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
    if (rank % 2 == 0) MPI_Send(&rank, 1, MPI_INT, right, 1, WORLD);
    check_status(&status, 1);
    CHECK(in == left);
    MPI_Sendrecv(&size, 1, MPI_INT, right, 2, &in, 1, MPI_INT, left, 2, WORLD, &status);
    check_status(&status, 2);
    MPI_Sendrecv_replace(&both, 1, MPI_INT, right, 3, left, 3, WORLD, MPI_STATUS_IGNORE);
    CHECK(in == size && both == left);
    MPI_Recv(&in, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &status);
    CHECK(status.MPI_SOURCE == MPI_PROC_NULL && in == size);
}

enum completion { WAIT, WAITALL, WAITANY, WAITSOME, TEST, TESTALL, TESTANY, TESTSOME, COMPLETIONS };

/* Calls one member of the families once. Returns how many requests it completed, and lists them. */
static int complete(enum completion how, int next, MPI_Request *requests, int *which, MPI_Status *statuses) {
    int count = 0, flag = 1;
    for (int i = 0; i < FEW; i++) which[i] = next + i;
    switch (how) {
    case WAIT: MPI_Wait(&requests[next], statuses); return 1;
    case TEST: MPI_Test(&requests[next], &flag, statuses); return flag ? 1 : 0;
    case WAITALL: MPI_Waitall(FEW, requests, statuses); return FEW;
    case TESTALL: MPI_Testall(FEW, requests, &flag, statuses); return flag ? FEW : 0;
    case WAITANY: MPI_Waitany(FEW, requests, which, statuses); return 1;
    case TESTANY: MPI_Testany(FEW, requests, which, &flag, statuses); return flag ? 1 : 0;
    case WAITSOME: MPI_Waitsome(FEW, requests, &count, which, statuses); return count;
    default: MPI_Testsome(FEW, requests, &count, which, statuses); return count;
    }
}

static void waits_and_tests(enum completion how) {
    MPI_Request receives[FEW], sends[FEW];
    MPI_Status statuses[FEW];
    int in[FEW], out[FEW], which[FEW], count;
    for (int i = 0; i < FEW; i++) {
        out[i] = 100 * rank + i;
        MPI_Irecv(&in[i], 1, MPI_INT, left, i, WORLD, &receives[i]);
        MPI_Isend(&out[i], 1, MPI_INT, right, i, WORLD, &sends[i]);
    }
    for (int done = 0; done < FEW; done += count) {
        count = complete(how, done, receives, which, statuses);
        for (int i = 0; i < count; i++) {
            check_status(&statuses[i], which[i]);
            CHECK(in[which[i]] == 100 * left + which[i] && receives[which[i]] == MPI_REQUEST_NULL);
        }
    }
    MPI_Waitany(FEW, receives, which, MPI_STATUS_IGNORE);
    MPI_Testsome(FEW, receives, &count, which + 1, statuses);
    CHECK(which[0] == MPI_UNDEFINED && count == MPI_UNDEFINED);
    MPI_Waitall(FEW, sends, statuses);
}

static void many_requests(void) {
    static MPI_Request requests[2 * MANY];
    static int in[MANY], out[MANY];
    /* Through a variable, because GCC takes MPICH's constant for an array that is too short. */
    MPI_Status *volatile ignore = MPI_STATUSES_IGNORE;
    for (int i = 0; i < MANY; i++) {
        out[i] = i + 1;
        MPI_Irecv(&in[i], 1, MPI_INT, 0, i, MPI_COMM_SELF, &requests[i]);
    }
    for (int i = 0; i < MANY; i++) MPI_Isend(&out[i], 1, MPI_INT, 0, i, MPI_COMM_SELF, &requests[MANY + i]);
    MPI_Waitall(2 * MANY, requests, ignore);
    CHECK(memcmp(in, out, sizeof in) == 0);
}

static void persistent_requests(void) {
    MPI_Request requests[2];
    MPI_Status statuses[2];
    int in, out;
    MPI_Recv_init(&in, 1, MPI_INT, left, 10, WORLD, &requests[0]);
    MPI_Send_init(&out, 1, MPI_INT, right, 10, WORLD, &requests[1]);
    for (out = 0; out < 3; out++) {
        if (out == 0) MPI_Start(&requests[0]), MPI_Start(&requests[1]);
        else MPI_Startall(2, requests);
        MPI_Waitall(2, requests, statuses);
        check_status(&statuses[0], 10);
        CHECK(in == out && requests[0] != MPI_REQUEST_NULL);
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
    CHECK(requests[0] == MPI_REQUEST_NULL);
}

static void probes_and_cancel(void) {
    MPI_Request request;
    MPI_Message message;
    MPI_Status status;
    int in, flag = 0;
    MPI_Issend(&rank, 1, MPI_INT, right, 20, WORLD, &request);
    while (!flag) MPI_Iprobe(MPI_ANY_SOURCE, 20, WORLD, &flag, &status);
    check_status(&status, 20);
    MPI_Probe(left, MPI_ANY_TAG, WORLD, &status);
    check_status(&status, 20);
    MPI_Mprobe(left, 20, WORLD, &message, &status);
    MPI_Mrecv(&in, 1, MPI_INT, &message, &status);
    CHECK(in == left);
    MPI_Wait(&request, MPI_STATUS_IGNORE);

    MPI_Improbe(left, 21, WORLD, &flag, &message, &status);
    CHECK(!flag);
    MPI_Irecv(&in, 1, MPI_INT, left, 21, WORLD, &request);
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    MPI_Test_cancelled(&status, &flag);
    CHECK(flag);
}

static void collectives(MPI_Comm comm) {
    int me, n, value, sum;
    MPI_Request request;
    MPI_Comm_rank(comm, &me);
    MPI_Comm_size(comm, &n);
    int all[n], swapped[n], ones[n], offsets[n];
    for (int i = 0; i < n; i++) ones[i] = 1, offsets[i] = i;
    value = me == n - 1 ? 42 : 0;
    MPI_Bcast(&value, 1, MPI_INT, n - 1, comm);
    MPI_Reduce(&value, &sum, 1, MPI_INT, MPI_SUM, 0, comm);
    CHECK(value == 42 && (me != 0 || sum == 42 * n));
    MPI_Allgather(&me, 1, MPI_INT, all, 1, MPI_INT, comm);
    MPI_Alltoallv(all, ones, offsets, MPI_INT, swapped, ones, offsets, MPI_INT, comm);
    MPI_Scatter(all, 1, MPI_INT, &value, 1, MPI_INT, 0, comm);
    CHECK(all[n - 1] == n - 1 && swapped[n - 1] == me && value == me);
    MPI_Scan(ones, &sum, 1, MPI_INT, MPI_SUM, comm);
    CHECK(sum == me + 1);
    MPI_Iallreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_MAX, comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(sum == n);
}

static void communicators(void) {
    MPI_Comm half, inter, merged, copy, ring, none;
    int me, in, periodic = 1;
    MPI_Comm_split(WORLD, rank % 2, rank, &half);
    MPI_Comm_rank(half, &me);
    MPI_Intercomm_create(half, 0, WORLD, 1 - rank % 2, 30, &inter);
    MPI_Sendrecv(&rank, 1, MPI_INT, me, 0, &in, 1, MPI_INT, me, 0, inter, MPI_STATUS_IGNORE);
    CHECK(in == (rank ^ 1));
    MPI_Barrier(inter);
    MPI_Intercomm_merge(inter, rank % 2, &merged);
    MPI_Comm_dup(merged, &copy);
    MPI_Cart_create(WORLD, 1, &size, &periodic, 0, &ring);
    MPI_Comm_split(WORLD, MPI_UNDEFINED, 0, &none);
    CHECK(none == MPI_COMM_NULL);
    MPI_Comm_free(&inter);
    MPI_Comm *made[] = {&half, &merged, &copy, &ring};
    for (int i = 0; i < 4; i++) {
        collectives(*made[i]);
        MPI_Comm_free(made[i]);
        CHECK(*made[i] == MPI_COMM_NULL);
    }
}

static void errors(void) {
    int class;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Error_class(MPI_Send(&rank, 1, MPI_INT, size + 5, 0, WORLD), &class);
    CHECK(class == MPI_ERR_RANK);
}

int main(int argc, char **argv) {
    start(&argc, &argv);
    left = (rank + size - 1) % size;
    right = (rank + 1) % size;
    blocking_calls();
    for (int how = 0; how < COMPLETIONS; how++) waits_and_tests(how);
    many_requests();
    persistent_requests();
    probes_and_cancel();
    collectives(WORLD);
    communicators();
    errors();
    return finish();
}
