/* Prints what src/conformance/hosts.rs expects of every host. */

#include "handmade.h"

static cl_context context;
static cl_command_queue queue;
static quern_host *host;

static void run(cl_mem buffer, int64_t offset, int n) {
    const int64_t one = 1;
    cl_int words[32];
    quern_tensor x = quern_packed(buffer, QUERN_I32, 1, &one), trace = quern_unallocated();
    quern_status status;
    x.offset = offset;
    status = handmade_probe(host, &x, n, &trace);
    if (status == QUERN_OK) status = quern_wait(host);
    if (status == QUERN_OK) {
        clEnqueueReadBuffer(queue, trace.buffer, CL_TRUE, 0, sizeof words, words, 0, NULL, NULL);
        for (int i = 1; i <= words[0]; i++) printf("%s%d", i > 1 ? " " : "", words[i]);
    }
    puts(status == QUERN_OK ? "" : quern_message(host));
}

int main(void) {
    static char memory[1024];
    cl_platform_id platform = NULL;
    cl_device_id device = NULL;
    cl_mem own, lent;
    clGetPlatformIDs(1, &platform, NULL);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    queue = clCreateCommandQueue(context, device, 0, NULL);
    quern_open(&host, context, queue);
    own = clCreateBuffer(context, CL_MEM_READ_WRITE, 256, NULL, NULL);
    lent = clCreateBuffer(context, CL_MEM_USE_HOST_PTR, 256,
                          memory + (128 - (uintptr_t)memory % 128) + 8, NULL);
    run(own, 0, 0);
    run(own, 4, 3);
    run(lent, 0, 1);
    run(lent, 6, 1);
    run(own, 0, 9);
    run(own, 0, -1);
    if (handmade_needy(host) == QUERN_UNSUPPORTED) puts(quern_message(host));
    quern_close(host);
    return EXIT_SUCCESS;
}
