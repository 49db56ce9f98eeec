/* Prints the outcome of each shared case, then checks what only a C host can be given.
 * It is valid as C99 and as C++17. */

#include <assert.h>

/* A kernel that the driver refuses must not pass on the strength of another. */
#define QUERN_WARN(text) (fputs(text, stderr), abort())
#include "harness.h"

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

static void check_a_map_in_place(void) {
    const int64_t six = 6;
    int32_t values[] = {1, 2, 3, 4, 5, 6};
    const int32_t wanted[] = {1, 9, 3, 11, 5, 13};
    quern_tensor whole = tensor(QUERN_I32, 1, &six, values, sizeof values);
    quern_tensor odd_backwards = line(whole, 5, 3, -2);
    const quern_tensor even = line(whole, 0, 3, 2), backwards = line(whole, 5, 6, -1);
    expect(kernels_add(host, &odd_backwards, &odd_backwards, &odd_backwards), QUERN_OK, "");
    expect(kernels_add(host, &even, &odd_backwards, &odd_backwards), QUERN_OK, "");
    expect(kernels_add(host, &backwards, &whole, &whole), QUERN_BAD_ARGUMENT,
           "`result` is written, but shares an element with `a`");
    clEnqueueReadBuffer(queue, whole.buffer, CL_TRUE, 0, sizeof values, values, 0, NULL, NULL);
    assert(memcmp(values, wanted, sizeof values) == 0);
    release(whole.buffer);
}

static void check_structs(void) {
    const int64_t one = 1, room = 2 * sizeof(kernels_load_);
    const kernels_load_ by = {1, {1, 2, 3}, {{3, false}, {-4, true}}};
    kernels_load_ values[2] = {by, by};
    kernels_Span span;
    const quern_tensor bytes = tensor(QUERN_U8, 1, &room, values, sizeof values);
    quern_tensor all = quern_packed_structs(bytes.buffer, sizeof by, 1, &one);
    quern_tensor spans = quern_unallocated();
    all.offset = 2;
    expect(kernels_advance(host, &all, by, &spans), QUERN_BAD_ARGUMENT,
           "each `load` in `all` must be aligned to 4 bytes, found a stride or an offset of 2");
    all.offset = sizeof by;
    expect(kernels_advance(host, &all, by, &spans), QUERN_OK, "");
    expect(kernels_widen(host, &spans, &spans), QUERN_OK, "");
    expect(kernels_widen(host, &all, &spans), QUERN_BAD_ARGUMENT, "last axis is not 4 bytes");
    clEnqueueReadBuffer(queue, all.buffer, CL_TRUE, 0, sizeof values, values, 0, NULL, NULL);
    clEnqueueReadBuffer(queue, spans.buffer, CL_TRUE, 0, sizeof span, &span, 0, NULL, NULL);
    assert(values[0].self == 1 && values[1].self == 2 && values[1].int_[2] == 6);
    assert(span.class_ == -8 && !span.NULL_);
    release(spans.buffer);
    release(bytes.buffer);
}

static quern_tensor part_of(quern_tensor whole, size_t origin, size_t size, int64_t extent) {
    const cl_buffer_region region = {origin, size};
    cl_mem part = clCreateSubBuffer(whole.buffer, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, NULL);
    return quern_packed(part, whole.scalar, 1, &extent);
}

/* No two of these tensors share an element. */
static void check_sub_buffers(void) {
    static const int32_t zeros[3072] = {0};
    const char *const refusal = "`gaps` is written, but its buffer overlaps that of `x`";
    const int64_t three = 3;
    const quern_tensor whole = tensor(QUERN_I32, 1, &three, zeros, sizeof zeros);
    const quern_tensor most = part_of(whole, 4096, 8192, 3), middle = part_of(whole, 4096, 4096, 3);
    quern_tensor last = part_of(whole, 8192, 4096, 3), top = quern_unallocated();
    expect(kernels_range(host, &whole, &top, &last), QUERN_BAD_ARGUMENT, refusal);
    expect(kernels_range(host, &most, &top, &last), QUERN_BAD_ARGUMENT, refusal);
    expect(kernels_range(host, &middle, &top, &last), QUERN_OK, "");
    expect(quern_wait(host), QUERN_OK, "");
    release(top.buffer);
    release(last.buffer);
    release(middle.buffer);
    release(most.buffer);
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

static void count_launch(void *count, const quern_launch *launch) {
    assert(strcmp(launch->label, "forall i") == 0 && clWaitForEvents(1, &launch->event) == 0);
    ++*(int *)count;
}

static void check_preparing_and_observing(void) {
    const int64_t two = 2;
    int32_t values[] = {2, 1};
    int launches = 0;
    const quern_tensor x = tensor(QUERN_I32, 1, &two, values, sizeof values);
    quern_set_observer(host, count_launch, &launches);
    for (int turn = 0; turn < 2; turn++) {
        quern_set_preparing(host, turn == 0);
        expect(kernels_sort(host, &x), QUERN_OK, "");
        clEnqueueReadBuffer(queue, x.buffer, CL_TRUE, 0, sizeof values, values, 0, NULL, NULL);
        assert(launches == turn && values[0] == 2 - turn);
    }
    quern_set_observer(host, NULL, NULL);
    release(x.buffer);
}

int main(void) {
    open_queue();
    expect(quern_open(&host, context, NULL), QUERN_BAD_ARGUMENT, "not one of this context");
    quern_close(host);
    expect(quern_open(&host, context, queue), QUERN_OK, "");
    run_shared_cases();
    check_views();
    check_a_map_in_place();
    check_structs();
    check_sub_buffers();
    check_overlaps_against_visiting_every_byte();
    check_layouts();
    check_preparing_and_observing();
    check_that_an_empty_image_stays_null();
    check_that_the_first_fault_is_kept();
    quern_close(host);
    clReleaseCommandQueue(queue);
    clReleaseContext(context);
    return EXIT_SUCCESS;
}
