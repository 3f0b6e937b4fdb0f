/* Waits inside an inlined function, in two threads. */
#include "common.h"

FRAME static void leaf(void) {
    pause(); /* in leaf */
    STAY();
}

static inline __attribute__((always_inline)) void folded(void) {
    leaf(); /* in folded */
    STAY();
}

FRAME static void *outer(void *unused) {
    folded(); /* in outer */
    return unused;
}

int main(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, outer, NULL);
    say("ready");
    outer(NULL); /* in main */
    return 0;
}
