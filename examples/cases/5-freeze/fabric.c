/* Stands in for Slingshot's provider, and for the MPI library that sets one of its variables unasked.
 * A burst of messages overflows the receiver's queue, unless that is both large and matched in software. The real
 * libfabric then tells the sender to try again: for ever, or with FI_CXI_FC_RETRY_USEC_DELAY, that long in each send. */
#include "../../runtimes/port.h"
#include <time.h>

__attribute__((constructor)) static void tune(void) { setenv("FI_MR_CACHE_MONITOR", "memhooks", 1); }

static int is_set(const char *name, const char *value) { return getenv(name) && !strcmp(getenv(name), value); }

static long microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

void send_halo(int is_burst) {
    static struct port from;
    static fi_addr_t peer;
    if (is_burst && !(is_set("FI_CXI_RX_MATCH_MODE", "software") && is_set("FI_CXI_DEFAULT_CQ_SIZE", "131072"))) {
        from = open_port();
        peer = address_of(open_port(), from);
    }
    if (!from.endpoint) return;
    const char *delay = getenv("FI_CXI_FC_RETRY_USEC_DELAY");
    for (long end = delay ? microseconds() + atol(delay) : 0; !end || microseconds() < end;)
        for (int i = 0; i < 10000; i++) fi_send(from.endpoint, "halo", 5, NULL, peer, NULL); /* <- here */
}
