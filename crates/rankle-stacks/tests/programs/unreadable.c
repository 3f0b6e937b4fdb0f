/* Waits on a futex that is followed by a page whose fault is never served, so a reader hangs. */
#include "common.h"
#include <linux/futex.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

int main(void) {
    long size = getpagesize();
    char *pages = mmap(NULL, 2 * size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int *word = (int *)(pages + size) - 1;
    struct uffdio_api api = {.api = UFFD_API};
    struct uffdio_register second = {{(unsigned long)pages + size, size}, UFFDIO_REGISTER_MODE_MISSING};
    int faults = syscall(SYS_userfaultfd, 0);
    int armed = ioctl(faults, UFFDIO_API, &api) == 0 && ioctl(faults, UFFDIO_REGISTER, &second) == 0;
    say("ready");
    say(armed ? "armed" : "refused");
    return syscall(SYS_futex, word, FUTEX_WAIT, 0, NULL);
}
