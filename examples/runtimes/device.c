/* Rank 1 waits for an OpenCL event that nothing completes, while the others wait for it in MPI. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include "../common.h"

__attribute__((noinline)) static void fetch_forces(cl_context context) {
    cl_event ready = clCreateUserEvent(context, NULL);
    if (rank != 1) clSetUserEventStatus(ready, CL_COMPLETE);
    clWaitForEvents(1, &ready); /* <- here */
    clReleaseEvent(ready);
}

int main(int argc, char **argv) {
    cl_platform_id platform;
    cl_device_id device;
    if (clGetPlatformIDs(1, &platform, NULL) || clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL))
        return fputs("no OpenCL device\n", stderr), 1;
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    start(&argc, &argv);
    warm_up();
    fetch_forces(context);
    return finish();
}
