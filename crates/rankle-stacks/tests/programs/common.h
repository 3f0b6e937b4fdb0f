/* What every test program needs. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noipa))
/* After a call, this keeps it from becoming a jump. */
#define STAY() __asm__ volatile("" ::: "memory")

/* Some tests trace from a sibling process, which Yama would refuse. */
__attribute__((constructor)) static void admit_tracers(void) { prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); }

static inline void say(const char *line) { dprintf(1, "%s\n", line); }

static inline int is(const char *a, const char *b) { return strcmp(a, b) == 0; }
