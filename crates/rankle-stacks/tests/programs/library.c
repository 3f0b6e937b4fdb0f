/* A shared library that calls back. */
void through_library(void (*callback)(void)) {
    callback();
    __asm__ volatile("");
}
