/* A correct program that hangs in a faulty layer beneath it, with no rank to blame.
 *   mpicc -O2 -g -shared -fPIC toy_transport.c -o libtoy_transport.so
 *   mpicc -O2 -g network.c ./libtoy_transport.so -o network
 *   network stuck|looping */
#include "../common.h"

void toy_transport_poll_for_credit(int poll);

int main(int argc, char **argv) {
    toy_transport_poll_for_credit(mode_is(argc, argv, "looping"));
    start(&argc, &argv);
    warm_up();
    for (int step = 0; step < 100; step++) agree_on(step);
    return finish();
}
