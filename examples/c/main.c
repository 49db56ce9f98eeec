/* Runs kernels from a generated header, on the application's own context, queue and buffer. */

#include "kernels.h"

#include <stdio.h>
#include <stdlib.h>

static void require(bool holds, const char *otherwise) {
    if (holds) return;
    fprintf(stderr, "error: %s\n", otherwise);
    exit(EXIT_FAILURE);
}

static void check(const quern_host *host, quern_status status) {
    require(status == QUERN_OK, quern_message(host));
}

int main(void) {
    cl_platform_id platform;
    cl_device_id device;
    require(clGetPlatformIDs(1, &platform, NULL) == CL_SUCCESS &&
                clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL) == CL_SUCCESS,
            "there is no OpenCL device");
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);

    quern_host *host;
    const quern_status opened = quern_open(&host, context, queue);
    check(host, opened);

    const int64_t shape[] = {3, 3};
    float values[9] = {0, 0, 0, 0, 16, 0, 0, 0, 0};
    cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof values, values, NULL);
    const quern_tensor spot = quern_packed(buffer, QUERN_F32, 2, shape);
    quern_tensor blurred = quern_unallocated(), row = quern_unallocated();
    check(host, kernels_blur(host, &spot, &blurred));
    check(host, kernels_row(host, &blurred, 1, &row));
    check(host, quern_wait(host));
    clEnqueueReadBuffer(queue, row.buffer, CL_TRUE, 0, 3 * sizeof(float), values, 0, NULL, NULL);
    printf("middle row: [%.1f, %.1f, %.1f]\n", values[0], values[1], values[2]);

    /* Launching does not wait, so a fault comes with the next wait. */
    check(host, kernels_row(host, &blurred, 3, &row));
    if (quern_wait(host) == QUERN_FAULT) puts(quern_message(host));

    quern_close(host);
    clReleaseMemObject(row.buffer);
    clReleaseMemObject(blurred.buffer);
    clReleaseMemObject(buffer);
    clReleaseCommandQueue(queue);
    clReleaseContext(context);
    return EXIT_SUCCESS;
}
