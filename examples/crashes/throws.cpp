// Rank 2 of a C++ program throws an exception that nothing catches.
#include "../common.h"
#include <map>

namespace mesh {
__attribute__((noinline)) double owner_weight(const std::map<int, double> &weights, int cell) {
    return weights.at(cell); // <- here
}
} // namespace mesh

int main(int argc, char **argv) {
    start(&argc, &argv);
    warm_up();
    std::map<int, double> weights{{0, 1}, {1, 1}, {3, 1}};
    agree_on(mesh::owner_weight(weights, rank));
    return finish();
}
