/* Stands for a file system that takes storage_delay seconds to answer the next write. Build with -shared. */
#define _GNU_SOURCE
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

int storage_delay;

static void answer_late(void) {
    if (storage_delay) sleep(storage_delay), puts("late");
    storage_delay = 0;
}

ssize_t pwrite(int file, const void *bytes, size_t count, off_t offset) {
    answer_late();
    return syscall(SYS_pwrite64, file, bytes, count, offset);
}

ssize_t pwritev(int file, const struct iovec *parts, int count, off_t offset) {
    answer_late();
    return syscall(SYS_pwritev, file, parts, count, offset, 0);
}
