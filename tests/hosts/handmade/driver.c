/* Prints what src/testing/conformance/hosts.rs expects of every host. */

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

/* Each call is an offset and an `n`. */
static void step(const char *name, cl_mem buffer, int count, const int *calls) {
    const int64_t four = 4;
    printf("%s: ", name);
    for (int call = 0; call < count; call++) {
        quern_tensor w = quern_packed(buffer, QUERN_I32, 1, &four), trace = quern_unallocated();
        cl_int words[32];
        w.offset = calls[2 * call];
        if (handmade_keep(host, &w, calls[2 * call + 1], &trace)) puts(quern_message(host));
        clEnqueueReadBuffer(queue, trace.buffer, CL_TRUE, 0, sizeof words, words, 0, NULL, NULL);
        for (int i = 1; i <= words[0]; i++) printf("%d%s", words[i], i < words[0] ? " " : "; ");
    }
    printf("%d bytes\n", (int)quern_kept_bytes(host));
}

static void keep_forms(void) {
    const int64_t four = 4;
    cl_int values[] = {5, 6, 7, 8, 9, 10, 11, 12};
    const cl_int two = 2;
    const cl_buffer_region start = {0, 16};
    cl_mem whole = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof values, values, NULL);
    cl_mem part = clCreateSubBuffer(whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &start, NULL);
    const quern_tensor alias = quern_packed(part, QUERN_I32, 1, &four);
    step("unmarked", whole, 3, (const int[]){0, 0, 0, 0, 0, 9});
    quern_mark_constant(host, whole);
    step("marked", whole, 5, (const int[]){0, 0, 0, 0, 0, 1, 0, 0, 0, 9});
    step("another view", whole, 3, (const int[]){4, 0, 4, 0, 0, 0});
    handmade_lower(host, &alias);
    step("written by a call", whole, 2, (const int[]){0, 0, 0, 0});
    clEnqueueWriteBuffer(queue, whole, CL_TRUE, 0, sizeof two, &two, 0, NULL, NULL);
    quern_mark_constant(host, whole);
    step("written by the caller", whole, 2, (const int[]){0, 0, 0, 0});
    quern_set_kept_limit(host, 16);
    step("limited", whole, 4, (const int[]){0, 0, 0, 1, 0, 1, 0, 9});
    quern_unmark_constant(host, whole);
    step("freed", whole, 0, NULL);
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
    keep_forms();
    quern_close(host);
    return EXIT_SUCCESS;
}
