/* Does something that a careless stop would spoil, until stdin has input. Then says how it went. */
#include "common.h"
#include <poll.h>
#include <sys/epoll.h>
#include <sys/wait.h>

static volatile long handled;

static void count(int number) { handled++; }

static int told_to_end(void) { return poll(&(struct pollfd){.fd = 0, .events = POLLIN}, 1, 0) == 1; }

static void *nothing(void *unused) { return unused; }

static void compute(long rounds) {
    for (volatile long i = 0; i < rounds; i++) {}
}

int main(int argc, char **argv) {
    static char block[4 << 20];
    int epoll = epoll_create1(0), channel[2];
    long faults = 0, sent = 0;
    struct epoll_event event;
    signal(SIGUSR1, count);
    if (is(argv[1], "stream") && pipe(channel) == 0 && fork() == 0) {
        close(channel[1]);
        while (read(channel[0], block, 1 << 16) > 0) compute(20000);
        return 0;
    }
    say("ready");
    while (!told_to_end()) {
        if (is(argv[1], "epoll")) {
            compute(atol(argv[2]));
            faults += epoll_wait(epoll, &event, 1, 1) != 0;
        } else if (is(argv[1], "signals")) {
            compute(20000);
            raise(SIGUSR1);
            faults = ++sent - handled;
        } else if (is(argv[1], "stream")) {
            faults += write(channel[1], block, sizeof block) != sizeof block;
        } else if (is(argv[1], "threads")) {
            pthread_t thread;
            pthread_create(&thread, NULL, nothing, NULL);
            pthread_join(thread, NULL);
        } else if (is(argv[1], "exit")) {
            compute(atol(argv[2]));
            return 42;
        }
    }
    dprintf(1, "%ld faults\n", faults);
    return 0;
}
