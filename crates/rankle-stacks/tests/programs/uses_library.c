/* Spins below a frame of library.c. */
#include "common.h"

void through_library(void (*callback)(void));

FRAME static void spin(void) {
    say("ready");
    for (;;) STAY();
}

int main(void) {
    through_library(spin);
    return 0;
}
