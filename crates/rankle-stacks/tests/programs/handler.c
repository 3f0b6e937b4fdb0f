/* Faults at the first instruction of a function, and waits in a handler on another stack. */
#include "common.h"

FRAME static void on_fault(int number) {
    say("ready");
    for (;;) pause();
}

FRAME static int faulty(volatile int *pointer) { return *pointer; }

int main(int argc, char **argv) {
    stack_t other = {.ss_sp = malloc(1 << 16), .ss_size = 1 << 16};
    sigaltstack(&other, NULL);
    struct sigaction action = {.sa_handler = on_fault, .sa_flags = SA_ONSTACK};
    sigaction(SIGSEGV, &action, NULL);
    int (*volatile call)(volatile int *) = is(argv[1], "wild") ? NULL : faulty;
    return call(NULL) + 1;
}
