/* Stands in for UCX and the adapter beneath it, where there is none. As there, ucp_mem_map calls ibv_reg_mr,
 * and the kernel pins the pages and charges them to `ulimit -l`. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <ucp/api/ucp.h>
#include <unistd.h>

struct iovec *ibv_reg_mr(void *domain, void *start, size_t bytes, int access) {
    /* Not through the C library, or rankle would count a lock as well. */
    if (syscall(SYS_mlock, start, bytes) != 0) return NULL;
    struct iovec *region = malloc(sizeof *region);
    *region = (struct iovec){start, bytes};
    return region;
}

int ibv_dereg_mr(struct iovec *region) {
    int result = syscall(SYS_munlock, region->iov_base, region->iov_len);
    free(region);
    return result;
}

ucs_status_t ucp_init_version(unsigned major, unsigned minor, const ucp_params_t *wanted, const ucp_config_t *config,
                              ucp_context_h *context) {
    return UCS_OK;
}

ucs_status_t ucp_mem_map(ucp_context_h context, const ucp_mem_map_params_t *buffer, ucp_mem_h *handle) {
    *handle = (ucp_mem_h)ibv_reg_mr(NULL, buffer->address, buffer->length, 0);
    if (!*handle) perror("ibv_reg_mr");
    return *handle ? UCS_OK : UCS_ERR_IO_ERROR;
}

ucs_status_t ucp_mem_unmap(ucp_context_h context, ucp_mem_h handle) {
    return ibv_dereg_mr((struct iovec *)handle) ? UCS_ERR_IO_ERROR : UCS_OK;
}
