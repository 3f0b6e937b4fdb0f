// Ranks 1 and 2 of a C++ program both receive before they send, inside a template in a namespace.
#include "../common.h"
#include <vector>

namespace mesh {
template <typename T> class Field {
    std::vector<T> ghosts = std::vector<T>(16), edge = std::vector<T>(16);

  public:
    void exchange(int partner) {
        const int bytes = edge.size() * sizeof(T);
        MPI_Recv(ghosts.data(), bytes, MPI_BYTE, partner, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE); // <- here
        MPI_Send(edge.data(), bytes, MPI_BYTE, partner, 1, MPI_COMM_WORLD);
    }
};
} // namespace mesh

int main(int argc, char **argv) {
    start(&argc, &argv);
    warm_up();
    mesh::Field<double> density;
    if (rank == 1 || rank == 2) density.exchange(3 - rank);
    return finish();
}
