/* Threads that wait. Build with -fopenmp.
 *   receives   two threads of rank 0 wait at one line, each for its own partner and tag
 *   mutexes    two threads of rank 1 take two mutexes in opposite orders
 *   lock       a worker of rank 1 sets an OpenMP lock that is never unset
 *   critical   a worker of rank 1 enters a critical section that it is already in
 *   barrier    a worker of rank 1 meets one barrier more than the rest of its team
 */
#include <omp.h>
#include <pthread.h>

#include "../common.h"

#define APART __attribute__((noinline, noclone))

static pthread_mutex_t mesh_lock = PTHREAD_MUTEX_INITIALIZER, particle_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t both_hold_one;
static omp_lock_t table_lock;
static volatile int updates;

APART static void listen_to(int partner) {
    int value;
    MPI_Recv(&value, 1, MPI_INT, partner, 10 + partner, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    updates += value;
}

static void *deposit(void *unused) {
    pthread_mutex_lock(&particle_lock);
    pthread_barrier_wait(&both_hold_one);
    pthread_mutex_lock(&mesh_lock); /* <- here: mutexes */
    return unused;
}

static void *interpolate(void *unused) {
    pthread_mutex_lock(&mesh_lock);
    pthread_barrier_wait(&both_hold_one);
    pthread_mutex_lock(&particle_lock); /* <- here: other_mutex */
    return unused;
}

APART static void update_table(void) {
    omp_set_lock(&table_lock); /* <- here: lock */
    updates++;
    omp_unset_lock(&table_lock);
}

APART static void count_update(void) {
#pragma omp critical(updates) /* <- here: critical */
    updates++;
}

APART static void extra_sweep(void) {
#pragma omp barrier /* <- here: barrier */
    updates++;
}

int main(int argc, char **argv) {
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    warm_up();
    if (rank == 0 && mode_is(argc, argv, "receives")) {
#pragma omp parallel num_threads(3)
        if (omp_get_thread_num() > 0) listen_to(omp_get_thread_num());
    } else if (rank == 1 && mode_is(argc, argv, "mutexes")) {
        pthread_t threads[2];
        pthread_barrier_init(&both_hold_one, NULL, 2);
        pthread_create(&threads[0], NULL, deposit, NULL);
        pthread_create(&threads[1], NULL, interpolate, NULL);
        pthread_join(threads[0], NULL);
    } else if (rank == 1 && !mode_is(argc, argv, "receives")) {
        omp_init_lock(&table_lock);
        omp_set_lock(&table_lock);
#pragma omp parallel num_threads(4)
        {
            int me = omp_get_thread_num();
            if (me == 2 && mode_is(argc, argv, "lock")) update_table();
            if (me == 2 && mode_is(argc, argv, "critical")) {
#pragma omp critical(updates)
                count_update();
            }
            if (me == 2 && mode_is(argc, argv, "barrier")) extra_sweep(), extra_sweep();
#pragma omp barrier
            updates++;
        }
    }
    return finish();
}
