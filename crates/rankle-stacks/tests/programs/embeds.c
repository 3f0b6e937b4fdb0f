/* A program that is not called python, with the interpreter in a shared library. */
#include <Python.h>

int main(int count, char **arguments) {
    arguments[0] = "/usr/bin/python3";
    return Py_BytesMain(count, arguments);
}
