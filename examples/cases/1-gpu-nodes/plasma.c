/* A simulation's start on a GPU: a stream, the fields, and then nearly all that is free, as a heap for particles. */
#include "../../common.h"
#include <cuda.h>

enum { FIELD = 256 << 20, RESERVE = 350 << 20 };

__attribute__((noinline)) static void check(CUresult result) {
    if (result == CUDA_SUCCESS) return;
    fprintf(stderr, "[CUDA] Error: out of memory\n");
    abort();
}

__attribute__((noinline)) static void open_device(void) {
    CUdevice device;
    CUcontext context;
    CUstream stream;
    check(cuInit(0));
    check(cuDeviceGet(&device, 0));
    check(cuDevicePrimaryCtxRetain(&context, device));
    check(cuCtxSetCurrent(context));
    check(cuStreamCreate(&stream, 0)); /* <- here: stream */
}

__attribute__((noinline)) static void make_heap(void) {
    CUdeviceptr field, heap;
    size_t left, total;
    for (int i = 0; i < 3; i++) check(cuMemAlloc(&field, FIELD));
    check(cuMemGetInfo(&left, &total));
    check(cuMemAlloc(&heap, left - RESERVE)); /* <- here: heap */
}

int main(int argc, char **argv) {
    start(&argc, &argv);
    open_device();
    make_heap();
    warm_up();
    return finish();
}
