/* What a call costs through the C header. `calls.py` builds this, and gives it `peers/calls.cl`. */

#define _POSIX_C_SOURCE 199309L

#include "calls.h"
#include "converge.h"

#include <time.h>

enum { LAYERS = 150, POSITIONS = 64, SAMPLES = 4 * POSITIONS, SIDE = 128, ROUNDS = 189, SOLVES = 31 };

static cl_device_id device;
static cl_context context;
static cl_command_queue queue;
static quern_host *host;

static void check(int status) {
    if (status == 0) return;
    fprintf(stderr, "status %d: %s\n", status, quern_message(host));
    exit(EXIT_FAILURE);
}

/* Waits, and gives the microseconds since the last time. */
static double lap(void) {
    static double last;
    const double before = last;
    struct timespec now;
    check(quern_wait(host));
    clock_gettime(CLOCK_MONOTONIC, &now);
    last = (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
    return last - before;
}

static int compare(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *times, size_t count) {
    qsort(times, count, sizeof *times, compare);
    return times[count / 2];
}

static quern_tensor zeros(int rank, const int64_t *shape) {
    static float values[SIDE * SIDE];
    cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, sizeof values, values, NULL);
    return quern_packed(buffer, QUERN_F32, rank, shape);
}

static void decode(const char *source) {
    const int64_t positions = POSITIONS;
    const size_t one = 1;
    const quern_tensor cache = zeros(1, &positions), seen = zeros(1, &positions);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    check(clBuildProgram(program, 1, &device, "", NULL, NULL));
    const cl_kernel stages[] = {clCreateKernel(program, "look", NULL),
                                clCreateKernel(program, "store", NULL)};
    double ours[SAMPLES], raw[SAMPLES];
    for (int sample = 0; sample < SAMPLES; sample++) {
        const int position = sample % POSITIONS;
        check(calls_decode(host, position, &cache));
        ours[sample] = lap();
        for (int launch = 0; launch < 2 * LAYERS; launch++) {
            const cl_kernel stage = stages[launch % 2];
            const int layer = launch / 2;
            check(clSetKernelArg(stage, 0, sizeof(cl_mem), &cache.buffer) |
                  clSetKernelArg(stage, 1, sizeof(cl_mem), &seen.buffer) |
                  clSetKernelArg(stage, 2, sizeof position, &position) |
                  clSetKernelArg(stage, 3, sizeof layer, &layer) |
                  clEnqueueNDRangeKernel(queue, stage, 1, NULL, &one, &one, 0, NULL, NULL));
        }
        raw[sample] = lap();
    }
    printf("C       %7.0f µs for 300 launches at a new position: %.2f times a raw loop\n",
           median(ours, SAMPLES), median(ours, SAMPLES) / median(raw, SAMPLES));
}

static void converge(void) {
    const int64_t shape[] = {SIDE, SIDE};
    quern_tensor x = zeros(2, shape), change = quern_unallocated(), rounds = quern_unallocated();
    double counted[SOLVES], tested[SOLVES];
    cl_float goal;
    cl_int count;
    check(converge_counted(host, ROUNDS, &x, &change, &rounds));
    check(clEnqueueReadBuffer(queue, change.buffer, CL_TRUE, 0, sizeof goal, &goal, 0, NULL, NULL));
    for (int solve = 0; solve < SOLVES; solve++) {
        check(converge_counted(host, ROUNDS, &x, &change, &rounds));
        counted[solve] = lap();
        check(converge_tested(host, 1000000000, goal * 1.01f, &x, &change, &rounds));
        tested[solve] = lap();
    }
    check(clEnqueueReadBuffer(queue, rounds.buffer, CL_TRUE, 0, sizeof count, &count, 0, NULL, NULL));
    check(count - ROUNDS);
    printf("C       %7.1f µs a round of a loop that data ends: %.2f times a counted one\n",
           median(tested, SOLVES) / ROUNDS, median(tested, SOLVES) / median(counted, SOLVES));
}

int main(int count, char **arguments) {
    cl_platform_id platform = NULL;
    if (count != 2) return EXIT_FAILURE;
    clGetPlatformIDs(1, &platform, NULL);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    queue = clCreateCommandQueue(context, device, 0, NULL);
    check(quern_open(&host, context, queue));
    decode(arguments[1]);
    converge();
    quern_close(host);
    return EXIT_SUCCESS;
}
