/* Prints the outcome of each shared case, then checks what only a C host can be given.
 * It is valid as C99 and as C++17. */

#include "kernels.h"

#include <assert.h>

static cl_context context;
static cl_command_queue queue;
static quern_host *host;

static quern_tensor tensor(quern_scalar scalar, int rank, const int64_t *shape, const void *bytes,
                           size_t size) {
    cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, size ? size : 1, NULL, NULL);
    if (size) clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, size, bytes, 0, NULL, NULL);
    return quern_packed(buffer, scalar, rank, shape);
}

static cl_mem image(cl_mem_object_type type, const int64_t *shape, const void *bytes) {
    const cl_image_format format = {CL_RGBA, CL_FLOAT};
    cl_image_desc description;
    memset(&description, 0, sizeof description);
    description.image_type = type;
    description.image_height = description.image_array_size = (size_t)shape[0];
    description.image_width = (size_t)shape[1];
    return clCreateImage(context, CL_MEM_COPY_HOST_PTR, &format, &description,
                         (void *)(uintptr_t)bytes, NULL);
}

/* Starts the case's line. */
static bool gives(quern_status status) {
    if (status == QUERN_OK) status = quern_wait(host);
    printf("%s%s", status == QUERN_OK ? "gives" : "fails ", status ? quern_message(host) : "");
    return status == QUERN_OK;
}

static void show(int rank, const int64_t *shape, const unsigned char *bytes, size_t size) {
    printf(" ");
    for (int axis = 0; axis < rank; axis++) printf("%d,", (int)shape[axis]);
    for (size_t i = 0; i < size; i++) printf("%02x", bytes[i]);
}

static void show_tensor(quern_tensor packed) {
    unsigned char bytes[256];
    size_t size = (size_t)quern_scalar_size(packed.scalar);
    for (int axis = 0; axis < packed.rank; axis++) size *= (size_t)packed.shape[axis];
    if (size) clEnqueueReadBuffer(queue, packed.buffer, CL_TRUE, 0, size, bytes, 0, NULL, NULL);
    show(packed.rank, packed.shape, bytes, size);
}

static void show_image(cl_mem texels) {
    unsigned char bytes[256];
    size_t origin[3] = {0, 0, 0}, region[3] = {1, 1, 1};
    clGetImageInfo(texels, CL_IMAGE_WIDTH, sizeof(size_t), &region[0], NULL);
    clGetImageInfo(texels, CL_IMAGE_HEIGHT, sizeof(size_t), &region[1], NULL);
    clEnqueueReadImage(queue, texels, CL_TRUE, origin, region, 0, 0, bytes, 0, NULL, NULL);
    const int64_t shape[] = {(int64_t)region[1], (int64_t)region[0], 4};
    show(3, shape, bytes, region[0] * region[1] * 4 * sizeof(float));
}

static void release(cl_mem memory) {
    if (memory) clReleaseMemObject(memory);
}

static void run_shared_cases(void) {
#include "cases.inc"
}

static quern_tensor line(quern_tensor whole, int64_t offset, int64_t extent, int64_t stride) {
    quern_tensor view = quern_packed(whole.buffer, whole.scalar, 1, &extent);
    view.offset = offset;
    view.strides[0] = stride;
    return view;
}

static void expect(quern_status status, quern_status wanted, const char *words) {
    if (status == wanted && strstr(quern_message(host), words)) return;
    fprintf(stderr, "expected `%s`, found status %d: %s\n", words, status, quern_message(host));
    exit(EXIT_FAILURE);
}

static void check_views(void) {
    const int64_t six = 6;
    int32_t values[] = {1, 0, 2, 0, 3, 0};
    const int32_t wanted[] = {1, 0, 2, 2, 3, 4};
    const quern_tensor whole = tensor(QUERN_I32, 1, &six, values, sizeof values);
    const quern_tensor even_backwards = line(whole, 4, 3, -2), outside = line(whole, 2, 3, 2);
    quern_tensor top = quern_unallocated(), odd = line(whole, 1, 3, 2), floats = odd;
    quern_tensor shifted = line(whole, 1, 3, 1), broadcast = line(whole, 1, 3, 0);
    floats.scalar = QUERN_F32;

    expect(kernels_range(host, &even_backwards, &top, &shifted), QUERN_BAD_ARGUMENT,
           "`gaps` is written, but shares an element with `x`");
    expect(kernels_range(host, &even_backwards, &top, &broadcast), QUERN_BAD_ARGUMENT,
           "between its own elements");
    expect(kernels_range(host, &outside, &top, &odd), QUERN_BAD_ARGUMENT,
           "`x` reaches outside its buffer of 24 bytes");
    expect(kernels_range(host, &floats, &top, &odd), QUERN_BAD_ARGUMENT,
           "`x` takes i32[N], found the tensor 3xf32");
    expect(kernels_range(host, NULL, &top, &odd), QUERN_BAD_ARGUMENT,
           "no argument was given for `x");
    expect(kernels_load(host, &top), QUERN_BAD_ARGUMENT, "the shape of `result` must be given");
    assert(!top.buffer);

    expect(kernels_range(host, &even_backwards, &top, &odd), QUERN_OK, "");
    clEnqueueReadBuffer(queue, whole.buffer, CL_TRUE, 0, sizeof values, values, 0, NULL, NULL);
    assert(memcmp(values, wanted, sizeof values) == 0);
    release(top.buffer);
    release(whole.buffer);
}

/* Adds `mark` to each byte of the view, and says whether one had it already. */
static bool visit(const quern_tensor *view, int axis, int64_t at, char *bytes, char mark) {
    const int64_t size = quern_scalar_size(view->scalar);
    bool repeats = false;
    for (int64_t i = 0; i < (axis < view->rank ? view->shape[axis] : size); i++) {
        if (axis < view->rank) {
            repeats |= visit(view, axis + 1, at + i * view->strides[axis], bytes, mark);
        } else {
            repeats |= (bytes[at * size + i] & mark) != 0;
            bytes[at * size + i] |= mark;
        }
    }
    return repeats;
}

static void check_overlaps_against_visiting_every_byte(void) {
    cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, 1000, NULL, NULL);
    for (int trial = 0; trial < 3000; trial++) {
        quern_tensor views[2];
        char bytes[1000] = {0};
        for (char mark = 1; mark <= 2; mark++) {
            const int64_t shape[] = {rand() % 4 + 1, rand() % 4 + 1, rand() % 4 + 1};
            quern_tensor *view = &views[mark - 1];
            *view = quern_packed(buffer, rand() % 3 ? QUERN_F32 : QUERN_U8, rand() % 4, shape);
            for (int axis = 0; axis < view->rank; axis++) view->strides[axis] = rand() % 19 - 9;
            view->offset = 400 / quern_scalar_size(view->scalar) + rand() % 9;
            const bool repeats = visit(view, 0, view->offset, bytes, mark);
            assert(quern_meets_itself(view) == (repeats ? QUERN_SHARED : QUERN_APART));
        }
        const bool meet = memchr(bytes, 3, sizeof bytes) != NULL;
        assert(quern_meet(&views[0], &views[1]) == (meet ? QUERN_SHARED : QUERN_APART));
    }
    release(buffer);
}

static void check_layouts(void) {
    const int64_t shape[] = {2, 3, 4};
    quern_tensor view = quern_packed(NULL, QUERN_F32, 3, shape);
    expect(quern_permute(host, &view, "CHW", "HWW"), QUERN_BAD_ARGUMENT, "the same letters");
    expect(quern_permute(host, &view, "CHW", "HW"), QUERN_BAD_ARGUMENT, "the same letters");
    expect(quern_permute(host, &view, "CHW", "HWC"), QUERN_OK, "");
    assert(view.shape[2] == 2 && view.strides[2] == 12 && view.strides[0] == 4);
}

static void check_that_an_empty_image_stays_null(void) {
    cl_mem none = NULL, some = NULL;
    expect(kernels_corner(host, 0, &none), QUERN_OK, "");
    expect(kernels_corner(host, 1, &some), QUERN_OK, "");
    expect(quern_wait(host), QUERN_OK, "");
    assert(!none && some);
    release(some);
}

/* Entry points take turns, so that the host runs out of fault records on the way. */
static void check_that_the_first_fault_is_kept(void) {
    const int64_t one = 1;
    const int32_t values[] = {0, 7};
    const quern_tensor zero = tensor(QUERN_I32, 1, &one, &values[0], sizeof *values);
    const quern_tensor seven = tensor(QUERN_I32, 1, &one, &values[1], sizeof *values);
    quern_tensor y = quern_unallocated(), none = quern_unallocated();
    expect(kernels_gather(host, &zero, &seven, &y), QUERN_OK, "");
    for (int turn = 0; turn < 2 * QUERN_FAULT_RECORDS; turn++) {
        expect(kernels_every(host, &zero, 1, &none), QUERN_OK, "");
        expect(kernels_gather(host, &zero, &zero, &y), QUERN_OK, "");
    }
    expect(quern_wait(host), QUERN_FAULT, "index 7 is out of range");
    expect(quern_wait(host), QUERN_OK, "");
    release(zero.buffer);
    release(seven.buffer);
    release(y.buffer);
    release(none.buffer);
}

int main(void) {
    cl_platform_id platform = NULL;
    cl_device_id device = NULL;
    clGetPlatformIDs(1, &platform, NULL);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    queue = clCreateCommandQueue(context, device, 0, NULL);

    expect(quern_open(&host, context, NULL), QUERN_BAD_ARGUMENT, "not one of this context");
    quern_close(host);
    expect(quern_open(&host, context, queue), QUERN_OK, "");
    run_shared_cases();
    check_views();
    check_overlaps_against_visiting_every_byte();
    check_layouts();
    check_that_an_empty_image_stays_null();
    check_that_the_first_fault_is_kept();
    quern_close(host);
    clReleaseCommandQueue(queue);
    clReleaseContext(context);
    return EXIT_SUCCESS;
}
