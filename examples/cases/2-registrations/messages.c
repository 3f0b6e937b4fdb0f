/* The job's traffic without Charm++, which is too slow on an emulated processor. */
#include <unistd.h>

void start_layer(void), send_particles(void);

int main(void) {
    start_layer();
    for (int i = 0; i < 200; i++) send_particles(), usleep(50000);
}
