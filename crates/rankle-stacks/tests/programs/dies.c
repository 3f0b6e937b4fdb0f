/* Dies in the way that its argument names, some calls deep. */
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noipa))

static volatile long after;
static const char *mode;

static int is(const char *name) { return strcmp(mode, name) == 0; }

static inline __attribute__((always_inline)) void store(volatile int *where) {
    *where = 1; /* the write */
}

/* It has no frame, so on AArch64 its caller is known only from the link register. */
KEEP void leaf(volatile int *where) {
    store(where); /* the inlined call */
}

KEEP void recurse(void) {
    volatile char frame[512];
    frame[0] = 1;
    recurse();
    after += frame[0];
}

KEEP void large_frame(long size) {
    volatile char frame[size];
    frame[0] = 1;
    after += frame[0];
}

KEEP void middle(long size) {
    volatile char sized_at_run_time[size];
    void (*volatile wild)(void) = (void (*)(void))0x40;
    sized_at_run_time[0] = 1;
    if (is("abort")) abort();
    if (is("recursion")) recurse();
    if (is("array")) large_frame(64 << 20);
    if (is("wild")) wild();
    if (is("vdso")) clock_gettime(CLOCK_MONOTONIC, (struct timespec *)0x40);
    leaf((int *)0x40); /* the call of the leaf */
    after += sized_at_run_time[0];
}

KEEP void *outer(void *unused) {
    middle(100);
    after++;
    return unused;
}

KEEP void raise_again(int number) {
    signal(number, SIG_DFL);
    raise(number);
    after++;
}

KEEP void with_info(int number, siginfo_t *info, void *context) {
    raise_again(number);
    after++;
}

/* Whether the CPU really signs return addresses: where it does not, the instruction does nothing.
   A signature has few bits and may be zero, so many addresses are tried. */
static int signs(void) {
#ifdef __aarch64__
    for (unsigned long address = 4; address < 400; address += 4) {
        register unsigned long link __asm__("x30") = address;
        __asm__ volatile("hint #25" : "+r"(link));
        if (link != address) return 1;
    }
#endif
    return 0;
}

int main(int argc, char **argv) {
    static char other_stack[1 << 18];
    struct sigaction action = {.sa_flags = SA_NODEFER};
    pthread_t thread;
    mode = argv[1];
    if (is("signs")) return !signs();
    if (is("handler")) {
        action.sa_sigaction = with_info;
        action.sa_flags |= SA_SIGINFO | SA_ONSTACK;
        sigaltstack(&(stack_t){.ss_sp = other_stack, .ss_size = sizeof other_stack}, NULL);
    }
    if (is("returning-handler")) action = (struct sigaction){.sa_sigaction = with_info, .sa_flags = SA_SIGINFO};
    if (is("plain-handler")) action.sa_handler = raise_again;
    sigaction(SIGSEGV, &action, NULL);
    if (is("thread")) pthread_create(&thread, NULL, outer, NULL), pthread_join(thread, NULL);
    outer(NULL);
    return after;
}
