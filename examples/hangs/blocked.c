/* Rank 2 blocks outside MPI while the others wait in a barrier.
 *   blocked mutex|file|stop
 * In `file` mode the job goes on once something is written to restart.fifo. */
#include "../common.h"
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

static pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER;

static void flush_log(void) {
    pthread_mutex_lock(&log_lock); /* <- here: mutex */
    fflush(stderr);
    pthread_mutex_unlock(&log_lock);
}

static void write_log(void) {
    pthread_mutex_lock(&log_lock);
    flush_log();
    pthread_mutex_unlock(&log_lock);
}

static void read_restart(void) {
    char header[8];
    mkfifo("restart.fifo", 0600);
    int file = open("restart.fifo", O_RDWR);
    if (read(file, header, sizeof header) < 0) exit(1); /* <- here: file */
    close(file);
}

static void wait_for_debugger(void) {
    raise(SIGSTOP); /* <- here: stop */
}

int main(int argc, char **argv) {
    start(&argc, &argv);
    warm_up();
    if (rank == 2) {
        if (mode_is(argc, argv, "file")) read_restart();
        else if (mode_is(argc, argv, "stop")) wait_for_debugger();
        else write_log();
    }
    return finish();
}
