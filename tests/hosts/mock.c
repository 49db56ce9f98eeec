/* Stands before the installed driver, through LD_PRELOAD, and behaves as another one may.
 *
 *   MOCK_DEVICE_102E=VALUE  The answer to that query of clGetDeviceInfo: a number, or text.
 *   MOCK_FAIL=FUNCTION      It gives a status that no header names.
 *   MOCK_NO_LAUNCH=KERNEL   So does each launch of that kernel.
 *   MOCK_REFUSE=TEXT        OpenCL C with this text does not build, unless -DTEXT= removes it.
 *   MOCK_PREAMBLE=TEXT      It comes before all OpenCL C.
 *   MOCK_BROKEN=1           The first device of each platform answers no query.
 *
 * It also holds a launch to the device's room for arguments, and a device before OpenCL 2.1 to
 * cl_khr_il_program. One thread may use it at a time.
 *
 *   cc -shared -fPIC mock.c -o mock.so -Wl,--no-as-needed -lOpenCL
 */

#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300

#include <CL/cl.h>
#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NEXT(function) ((__typeof__(function) *)dlsym(RTLD_NEXT, #function))
#define FAILS() is_set_to("MOCK_FAIL", __func__)

enum { UNNAMED_STATUS = -7777, MOST_KERNELS = 256, MOST_ARGUMENTS = 1024 };

static bool is_set_to(const char *variable, const char *value) {
    return getenv(variable) && !strcmp(getenv(variable), value);
}

static void *no_object(cl_int *status) {
    if (status) *status = UNNAMED_STATUS;
    return NULL;
}

static cl_int answer(const void *value, size_t size, size_t room, void *to, size_t *needed) {
    if (to && room < size) return CL_INVALID_VALUE;
    if (to) memcpy(to, value, size);
    if (needed) *needed = size;
    return CL_SUCCESS;
}

/* Devices */

static char broken_device;

cl_int clGetDeviceIDs(cl_platform_id platform, cl_device_type type, cl_uint room, cl_device_id *to,
                      cl_uint *count) {
    if (!getenv("MOCK_BROKEN")) return NEXT(clGetDeviceIDs)(platform, type, room, to, count);
    if (to) *to = (cl_device_id)&broken_device;
    const cl_int status =
        NEXT(clGetDeviceIDs)(platform, type, to ? room - 1 : 0, to ? to + 1 : NULL, count);
    if (count) ++*count;
    return status;
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info query, size_t room, void *to,
                       size_t *needed) {
    char variable[32], *end;
    if (device == (cl_device_id)&broken_device) return UNNAMED_STATUS;
    snprintf(variable, sizeof variable, "MOCK_DEVICE_%X", query);
    const char *text = getenv(variable);
    if (!text) return NEXT(clGetDeviceInfo)(device, query, room, to, needed);
    const cl_ulong wide = strtoull(text, &end, 0);
    if (end == text || *end) return answer(text, strlen(text) + 1, room, to, needed);
    const cl_uint narrow = (cl_uint)wide;
    size_t size = sizeof narrow;
    NEXT(clGetDeviceInfo)(device, query, 0, NULL, &size);
    return answer(size == sizeof wide ? (const void *)&wide : &narrow, size, room, to, needed);
}

/* Programs */

static cl_program refused;

cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char **texts,
                                     const size_t *lengths, cl_int *status) {
    char *source;
    size_t size;
    FILE *stream = open_memstream(&source, &size);
    if (getenv("MOCK_PREAMBLE")) fprintf(stream, "%s\n", getenv("MOCK_PREAMBLE"));
    for (cl_uint i = 0; i < count; i++) {
        fwrite(texts[i], 1, lengths && lengths[i] ? lengths[i] : strlen(texts[i]), stream);
    }
    fclose(stream);
    cl_program program =
        NEXT(clCreateProgramWithSource)(context, 1, (const char **)&source, &size, status);
    free(source);
    return program;
}

cl_program clCreateProgramWithBinary(cl_context context, cl_uint count, const cl_device_id *devices,
                                     const size_t *sizes, const unsigned char **binaries,
                                     cl_int *statuses, cl_int *status) {
    if (FAILS()) return no_object(status);
    return NEXT(clCreateProgramWithBinary)(context, count, devices, sizes, binaries, statuses,
                                           status);
}

cl_program clCreateProgramWithIL(cl_context context, const void *module, size_t size,
                                 cl_int *status) {
    /* Such a driver's table of functions ends before this one. */
    if (is_set_to("MOCK_DEVICE_102F", "OpenCL 1.2")) abort();
    if (FAILS()) return no_object(status);
    return NEXT(clCreateProgramWithIL)(context, module, size, status);
}

void *clGetExtensionFunctionAddressForPlatform(cl_platform_id platform, const char *name) {
    if (!strcmp(name, "clCreateProgramWithILKHR")) return NEXT(clCreateProgramWithIL);
    return NEXT(clGetExtensionFunctionAddressForPlatform)(platform, name);
}

static bool is_refused(cl_program program, const char *options) {
    const char *text = getenv("MOCK_REFUSE");
    char removal[256];
    size_t size = 0;
    if (!text) return false;
    snprintf(removal, sizeof removal, "-D%s=", text);
    clGetProgramInfo(program, CL_PROGRAM_SOURCE, 0, NULL, &size);
    char *source = calloc(size + 1, 1);
    clGetProgramInfo(program, CL_PROGRAM_SOURCE, size, source, NULL);
    const bool has_text = strstr(source, text);
    free(source);
    return has_text && !(options && strstr(options, removal));
}

cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id *devices,
                      const char *options, void(CL_CALLBACK *notify)(cl_program, void *),
                      void *data) {
    refused = is_refused(program, options) ? program : NULL;
    if (refused) return CL_BUILD_PROGRAM_FAILURE;
    if (FAILS()) return UNNAMED_STATUS;
    return NEXT(clBuildProgram)(program, count, devices, options, notify, data);
}

cl_int clGetProgramBuildInfo(cl_program program, cl_device_id device, cl_program_build_info query,
                             size_t room, void *to, size_t *needed) {
    static const char log[] = "Compiling.\n  error: not this kernel\nStopped.\n";
    if (query == CL_PROGRAM_BUILD_LOG && program == refused) {
        return answer(log, sizeof log, room, to, needed);
    }
    return NEXT(clGetProgramBuildInfo)(program, device, query, room, to, needed);
}

/* Launches */

/* The size of each argument of a kernel. */
static size_t *sizes_of(cl_kernel kernel) {
    static cl_kernel kernels[MOST_KERNELS];
    static size_t sizes[MOST_KERNELS][MOST_ARGUMENTS];
    for (int i = 0; i < MOST_KERNELS; i++) {
        if (!kernels[i]) kernels[i] = kernel;
        if (kernels[i] == kernel) return sizes[i];
    }
    abort();
}

cl_int clSetKernelArg(cl_kernel kernel, cl_uint index, size_t size, const void *value) {
    if (FAILS()) return UNNAMED_STATUS;
    if (index < MOST_ARGUMENTS) sizes_of(kernel)[index] = size;
    return NEXT(clSetKernelArg)(kernel, index, size, value);
}

static bool arguments_fit(cl_command_queue queue, cl_kernel kernel) {
    cl_device_id device = NULL;
    cl_uint count = 0;
    size_t total = 0, room = 0;
    clGetCommandQueueInfo(queue, CL_QUEUE_DEVICE, sizeof device, &device, NULL);
    clGetDeviceInfo(device, CL_DEVICE_MAX_PARAMETER_SIZE, sizeof room, &room, NULL);
    clGetKernelInfo(kernel, CL_KERNEL_NUM_ARGS, sizeof count, &count, NULL);
    for (cl_uint i = 0; i < count && i < MOST_ARGUMENTS; i++) total += sizes_of(kernel)[i];
    return total <= room;
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                              const size_t *offset, const size_t *global, const size_t *local,
                              cl_uint count, const cl_event *after, cl_event *event) {
    char name[256] = "";
    clGetKernelInfo(kernel, CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL);
    if (FAILS() || is_set_to("MOCK_NO_LAUNCH", name)) return UNNAMED_STATUS;
    if (!arguments_fit(queue, kernel)) return CL_OUT_OF_RESOURCES;
    return NEXT(clEnqueueNDRangeKernel)(queue, kernel, dimensions, offset, global, local, count,
                                        after, event);
}

/* The rest */

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void *host,
                      cl_int *status) {
    return FAILS() ? no_object(status) : NEXT(clCreateBuffer)(context, flags, size, host, status);
}

cl_int clEnqueueReadBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks, size_t start,
                           size_t size, void *to, cl_uint count, const cl_event *after,
                           cl_event *event) {
    if (FAILS()) return UNNAMED_STATUS;
    return NEXT(clEnqueueReadBuffer)(queue, buffer, blocks, start, size, to, count, after, event);
}

/* It waits all the same, since a driver crashes if the process ends while it is at work. */
cl_int clFinish(cl_command_queue queue) {
    const cl_int status = NEXT(clFinish)(queue);
    return FAILS() ? UNNAMED_STATUS : status;
}

cl_int clReleaseMemObject(cl_mem memory) {
    return FAILS() ? UNNAMED_STATUS : NEXT(clReleaseMemObject)(memory);
}
