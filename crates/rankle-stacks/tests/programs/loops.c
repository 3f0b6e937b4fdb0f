/* Ways to keep a core busy. */
#include "common.h"

static volatile long sink;

FRAME static long work(long n) {
    for (int i = 0; i < 1000; i++) sink += n;
    return sink;
}

FRAME static void holds_loop(void) {
    for (long i = 0;; i++) work(i);
}

FRAME static void reads_clock(void) {
    struct timespec now;
    for (;;) clock_gettime(CLOCK_MONOTONIC, &now);
}

FRAME static void huge_frame(int depth) {
    volatile char array[2 << 20];
    array[depth] = 1;
    if (depth > 0) huge_frame(depth - 1); else holds_loop();
    array[0] = 2;
}

FRAME static void recurse(int depth) {
    if (depth > 0) recurse(depth - 1); else say("ready"), holds_loop();
    STAY();
}

FRAME void MPI_Recv(long rounds) {
    for (long i = 0; i != rounds; i++) work(i);
}

FRAME static void solver(long rounds) {
    for (volatile long step = 0;; step++) MPI_Recv(rounds);
}

int main(int argc, char **argv) {
    if (is(argv[1], "recurse")) recurse(5000);
    say("ready");
    if (is(argv[1], "loop")) holds_loop();
    if (is(argv[1], "clock")) reads_clock();
    if (is(argv[1], "huge")) huge_frame(2);
    if (is(argv[1], "hung")) solver(-1);
    if (is(argv[1], "steps")) solver(100);
    return 0;
}
