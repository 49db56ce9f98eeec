/* What the cases in cases.inc are written with. It is valid as C99 and as C++17. */

#include "kernels.h"

static cl_context context;
static cl_command_queue queue;
static quern_host *host;

static inline quern_tensor tensor(quern_scalar scalar, int rank, const int64_t *shape,
                                  const void *bytes, size_t size) {
    cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, size ? size : 1, NULL, NULL);
    if (size) clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, size, bytes, 0, NULL, NULL);
    return quern_packed(buffer, scalar, rank, shape);
}

static inline cl_mem image(cl_mem_object_type type, const int64_t *shape, const void *bytes) {
    const cl_image_format format = {CL_RGBA, CL_FLOAT};
    cl_image_desc description;
    memset(&description, 0, sizeof description);
    description.image_type = type;
    if (type == CL_MEM_OBJECT_IMAGE2D) description.image_height = (size_t)shape[0];
    else description.image_array_size = (size_t)shape[0];
    description.image_width = (size_t)shape[1];
    return clCreateImage(context, CL_MEM_COPY_HOST_PTR, &format, &description,
                         (void *)(uintptr_t)bytes, NULL);
}

/* Starts the case's line. */
static inline bool gives(quern_status status) {
    if (status == QUERN_OK) status = quern_wait(host);
    printf("%s%s", status == QUERN_OK ? "gives" : "fails ", status ? quern_message(host) : "");
    return status == QUERN_OK;
}

static inline void show(int rank, const int64_t *shape, const unsigned char *bytes, size_t size) {
    printf(" ");
    for (int axis = 0; axis < rank; axis++) printf("%d,", (int)shape[axis]);
    for (size_t i = 0; i < size; i++) printf("%02x", bytes[i]);
}

static inline void show_tensor(quern_tensor packed) {
    unsigned char bytes[256];
    size_t size = (size_t)quern_scalar_size(packed.scalar);
    for (int axis = 0; axis < packed.rank; axis++) size *= (size_t)packed.shape[axis];
    if (size) clEnqueueReadBuffer(queue, packed.buffer, CL_TRUE, 0, size, bytes, 0, NULL, NULL);
    show(packed.rank, packed.shape, bytes, size);
}

static inline void show_image(cl_mem texels) {
    unsigned char bytes[256];
    size_t origin[3] = {0, 0, 0}, region[3] = {1, 1, 1};
    clGetImageInfo(texels, CL_IMAGE_WIDTH, sizeof(size_t), &region[0], NULL);
    clGetImageInfo(texels, CL_IMAGE_HEIGHT, sizeof(size_t), &region[1], NULL);
    clEnqueueReadImage(queue, texels, CL_TRUE, origin, region, 0, 0, bytes, 0, NULL, NULL);
    const int64_t shape[] = {(int64_t)region[1], (int64_t)region[0], 4};
    show(3, shape, bytes, region[0] * region[1] * 4 * sizeof(float));
}

static inline void release(cl_mem memory) {
    if (memory) clReleaseMemObject(memory);
}

static inline void run_shared_cases(void) {
#include "cases.inc"
}

static inline void open_queue(void) {
    cl_platform_id platform = NULL;
    cl_device_id device = NULL;
    clGetPlatformIDs(1, &platform, NULL);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
    context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    queue = clCreateCommandQueue(context, device, 0, NULL);
}
