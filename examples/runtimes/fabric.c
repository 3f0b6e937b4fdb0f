/* A job that talks to libfabric itself, with no MPI. Every rank polls for completions for ever, but rank 1 first
 * sends to an endpoint that nothing serves, and so is told to try again without end. */
#include "port.h"

__attribute__((noinline)) static void push_updates(struct port from, struct port to) {
    fi_addr_t peer = address_of(to, from);
    for (ssize_t result = 0; result == 0 || result == -FI_EAGAIN;)
        result = fi_send(from.endpoint, "update", 7, NULL, peer, NULL); /* <- here */
}

__attribute__((noinline)) static void await_updates(struct port port) {
    struct fi_cq_entry entry;
    while (fi_cq_read(port.queue, &entry, 1) == -FI_EAGAIN) {}
}

int main(void) {
    const char *rank = getenv("PMI_RANK") ? getenv("PMI_RANK") : getenv("PMIX_RANK");
    struct port port = open_port();
    puts("ready");
    fflush(stdout);
    if (rank && atoi(rank) == 1) push_updates(port, open_port());
    await_updates(port);
}
