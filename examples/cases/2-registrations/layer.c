/* A network layer that registers each message with UCX. -DRELEASE=N stands in for a release of the library:
 *   1, 2   a message is unregistered once it is sent
 *   3, 4   it goes to a cache instead, which nothing has made
 *   5, 6   the cache is made, and never evicts
 * Like Charm++'s, it does not say why a message has no memory. Whoever next needs one fails an assertion. */
#include <assert.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucp/api/ucp.h>

enum { MESSAGE = 32 << 10, CACHE = 100000 };
static ucp_context_h context;
static ucp_mem_h *volatile cache;
static int cached;

void start_layer(void) {
    ucp_params_t wanted = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_RMA};
    if (ucp_init(&wanted, NULL, &context) != UCS_OK) exit(2);
    if (RELEASE >= 5) cache = calloc(CACHE, sizeof *cache);
}

__attribute__((noinline)) static void *post_message(void) {
    void *message = mmap(NULL, MESSAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ucp_mem_map_params_t buffer = {
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH,
        .address = message,
        .length = MESSAGE,
    };
    ucp_mem_h handle;
    if (ucp_mem_map(context, &buffer, &handle) != UCS_OK) return NULL; /* <- here */
    if (RELEASE >= 3) {
        cache[cached++] = handle;
    } else {
        ucp_mem_unmap(context, handle);
        munmap(message, MESSAGE);
    }
    return message;
}

void send_particles(void) {
    void *particles = post_message();
    assert(particles != NULL);
}

void request_node(void) {
    int requests = post_message() ? 1 : 0;
    assert(requests > 0);
}
