/* The compiled part of the neighbour search. It does not check what OpenCL answers. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

void pad_keys(cl_context context, cl_command_queue queue, cl_uint count) {
    size_t bytes = count * sizeof(cl_ulong);
    cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, bytes, NULL, NULL); /* <- here: request */
    volatile cl_ulong *keys = clEnqueueMapBuffer(queue, buffer, CL_TRUE, CL_MAP_WRITE, 0, bytes, 0, NULL, NULL, NULL);
    for (cl_uint i = 0; i < count; i++) keys[i] = CL_ULONG_MAX; /* <- here: fault */
    clEnqueueUnmapMemObject(queue, buffer, (void *)keys, 0, NULL, NULL);
    clFinish(queue);
    clReleaseMemObject(buffer);
}
