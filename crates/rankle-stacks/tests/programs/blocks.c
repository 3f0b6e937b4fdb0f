/* Ways to block. Those that can end say how they did. */
#include "common.h"
#include <alloca.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/stat.h>

pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;

FRAME static void *contend(void *unused) {
    pthread_mutex_lock(&table_lock);
    return unused;
}

FRAME static int await_input(void) {
    int epoll = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN};
    epoll_ctl(epoll, EPOLL_CTL_ADD, 0, &event);
    return epoll_wait(epoll, &event, 1, -1) == 1;
}

/* Its rule needs the frame pointer, and its array covers the frames of earlier calls. */
FRAME static int variable_frame(int size) {
    volatile char *array = alloca(size + 16);
    array[0] = size > 0 ? await_input() : 0;
    return array[0];
}

FRAME static void leave_stale_frames(int depth) {
    volatile char padding[200];
    if (depth > 0) leave_stale_frames(depth - 1); else variable_frame(0);
    padding[0] = 0;
}

int main(int argc, char **argv) {
    static char block[1 << 20];
    say("ready");
    if (is(argv[1], "mutex")) {
        pthread_t thread;
        pthread_mutex_lock(&table_lock);
        pthread_create(&thread, NULL, contend, NULL);
        pthread_join(thread, NULL);
    } else if (is(argv[1], "fifo")) {
        mkfifo("queue", 0600);
        open("queue", O_RDONLY);
    } else if (is(argv[1], "flock")) {
        flock(open("lock", O_CREAT | O_RDWR, 0600), LOCK_EX);
        flock(open("lock", O_RDWR), LOCK_EX);
    } else if (is(argv[1], "sleep")) {
        sleep(1000);
    } else if (is(argv[1], "epoll")) {
        leave_stale_frames(8);
        say(variable_frame(8000) ? "input" : "interrupted");
    } else if (is(argv[1], "write")) {
        memset(block, 'x', sizeof block - 1);
        block[sizeof block - 1] = '\n';
        say(write(1, block, sizeof block) == sizeof block ? "whole" : "\nshort");
    } else if (is(argv[1], "vfork")) {
        if (vfork() == 0) _exit(read(0, block, 1) < 0);
        say("resumed");
    } else if (is(argv[1], "private")) {
        if (geteuid() == 0 && setuid(65534) != 0) return 1;
        prctl(PR_SET_DUMPABLE, 0);
        pause();
    }
    return 0;
}
