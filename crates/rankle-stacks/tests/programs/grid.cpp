// Waits in a member of a class template.
#include "common.h"

namespace hydro {
template <class T> struct Grid {
    FRAME T advance(int steps, const char *word) {
        say(word);
        return pause() + steps;
    }
};

template <class T> static inline __attribute__((always_inline)) T drive(Grid<T> &grid) {
    return grid.advance(3, "ready") * 2;
}
}

int main() {
    hydro::Grid<double> grid;
    return hydro::drive(grid) > 0;
}
