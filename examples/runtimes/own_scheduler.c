/* A scheduler that rankle does not know. It seems to compute, until a row in a table says that it polls. */
#include <stdio.h>

static volatile int inbox;

__attribute__((noinline)) static void poll_inbox(void) {
    while (!inbox) {}
}

int main(void) {
    puts("ready");
    fflush(stdout);
    poll_inbox();
    puts("done");
}
