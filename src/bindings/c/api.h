/* What an application uses. Every generated header shares these types and functions. */

#ifndef QUERN_API_H
#define QUERN_API_H

#ifndef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 120
#endif
#ifdef __APPLE__
#include <OpenCL/cl.h>
#else
#include <CL/cl.h>
#endif

#include <stdbool.h>
#include <stdint.h>

/* Hears, once each, of the driver's failures that another way of running a stage was tried for.
 * Define it before the first header to send the text elsewhere. */
#ifndef QUERN_WARN
#define QUERN_WARN(text) fprintf(stderr, "warning: %s\n", (text))
#endif

/* After anything but QUERN_OK, quern_message says what happened. */
typedef enum quern_status {
    QUERN_OK,
    /* The arguments do not fit the entry point. Nothing was launched, unless it waits for data. */
    QUERN_BAD_ARGUMENT,
    /* The device lacks something that the entry point needs. Nothing was launched. */
    QUERN_UNSUPPORTED,
    /* OpenCL reported an error, or memory ran out. */
    QUERN_DRIVER_ERROR,
    /* A kernel faulted. The outputs of the calls since the last wait are unspecified. */
    QUERN_FAULT
} quern_status;

typedef enum quern_scalar {
    QUERN_BOOL,
    QUERN_I8,
    QUERN_I16,
    QUERN_I32,
    QUERN_I64,
    QUERN_U8,
    QUERN_U16,
    QUERN_U32,
    QUERN_U64,
    QUERN_F16,
    QUERN_F32,
    QUERN_F64,
    QUERN_BF16 /* the upper half of a float, passed by value as a cl_ushort */
} quern_scalar;

#define QUERN_MAX_AXES 16

/* Refuses to compile where a struct is not laid out as kernels expect, as under `#pragma pack`. */
#define QUERN_ASSERT_SIZE(type, size) typedef char quern_size_of_##type[sizeof(type) == (size) ? 1 : -1]

/* A view of a buffer. Axes are listed outermost first. Vectors add a last axis for their lanes, and
 * structs, which are QUERN_U8, one for their bytes. Strides and the offset count scalars. */
typedef struct quern_tensor {
    cl_mem buffer;
    quern_scalar scalar;
    int rank;
    int64_t shape[QUERN_MAX_AXES];
    int64_t strides[QUERN_MAX_AXES];
    /* Where the element whose indices are all zero lies. */
    int64_t offset;
} quern_tensor;

/* CL_ADDRESS_NONE acts as CL_ADDRESS_CLAMP_TO_EDGE. */
typedef struct quern_sampler {
    bool normalized;
    cl_addressing_mode addressing;
    cl_filter_mode filter;
} quern_sampler;

/* A queue, with the kernels and the scratch memory made for it. One thread may use it at a time. */
typedef struct quern_host quern_host;

/* Makes a host for an in-order queue of `context`. Even on failure, `*host` has the message and
 * must be closed. */
static inline quern_status quern_open(quern_host **host, cl_context context,
                                      cl_command_queue queue);

/* Waits for every call so far, and reports the first fault since the last wait. */
static inline quern_status quern_wait(quern_host *host);

/* Why the last call that failed did so. The text lasts until the next call. */
static inline const char *quern_message(const quern_host *host);

/* Releases all that the host made. Outputs that it allocated belong to the caller. */
static inline void quern_close(quern_host *host);

/* Says that a buffer will not change, so that any packed form of it is made once and kept. The host
 * retains it until quern_unmark_constant or quern_close. If a call on this host writes it even so,
 * its forms are made again. After any other change, mark it again. */
static inline quern_status quern_mark_constant(quern_host *host, cl_mem buffer);

/* Releases a buffer that was marked, and its forms. */
static inline void quern_unmark_constant(quern_host *host, cl_mem buffer);

/* The most memory that forms may take: at first, a quarter of the device's. Those beyond it are made
 * at each call. */
static inline void quern_set_kept_limit(quern_host *host, cl_ulong bytes);
static inline cl_ulong quern_kept_bytes(const quern_host *host);

/* Keeps the driver's binaries in a folder that exists, or with NULL nowhere. They are saved at the
 * next wait. At first it is the folder that QUERN_CACHE names, if any. */
static inline quern_status quern_set_cache(quern_host *host, const char *folder);

/* While this is on, a call checks its arguments, has the driver build the kernels that they need,
 * and allocates its outputs, but launches nothing. */
static inline void quern_set_preparing(quern_host *host, bool is_preparing);

/* One kernel that has been enqueued. */
typedef struct quern_launch {
    /* What its stage does, and where in the source that is. */
    const char *label, *position;
    const char *variant, *function;
    /* It has times if the queue has CL_QUEUE_PROFILING_ENABLE. Retain it to keep it. */
    cl_event event;
} quern_launch;

typedef void quern_observer(void *data, const quern_launch *launch);

/* Shows each later launch to `observer`, unless that is NULL. It must not use the host. */
static inline void quern_set_observer(quern_host *host, quern_observer *observer, void *data);

/* A view of a whole buffer, in row-major order. */
static inline quern_tensor quern_packed(cl_mem buffer, quern_scalar scalar, int rank,
                                        const int64_t *shape);

/* The same, for structs of `size` bytes each. `shape` has no axis for those. */
static inline quern_tensor quern_packed_structs(cl_mem buffer, size_t size, int rank,
                                                const int64_t *shape);

/* An `out` tensor with no buffer yet. A call that succeeds allocates one and describes it here. */
static inline quern_tensor quern_unallocated(void);

/* Reorders the axes of a view from one layout to another, such as from "NCHW" to "NHWC". */
static inline quern_status quern_permute(quern_host *host, quern_tensor *tensor, const char *from,
                                         const char *to);

#endif /* QUERN_API_H */
