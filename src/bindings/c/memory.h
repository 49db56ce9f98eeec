/* The buffers that a host makes, and the images that show a buffer as texels. */

#ifndef QUERN_MEMORY_H
#define QUERN_MEMORY_H

#include "tables.h"

static inline quern_status quern_create_buffer(quern_host *host, size_t bytes, cl_mem *buffer) {
    cl_int code;
    /* OpenCL has no empty buffers. */
    if (bytes == 0) bytes = 1;
    *buffer = clCreateBuffer(host->context, CL_MEM_READ_WRITE, bytes, NULL, &code);
    return quern_check(host, code, "allocating a buffer");
}

static inline void quern_release_texels(quern_buffer *buffer) {
    for (int i = 0; i < QUERN_CHANNEL_TYPES; i++) {
        if (buffer->texels[i]) clReleaseMemObject(buffer->texels[i]);
    }
}

static inline void quern_release_buffer(quern_buffer *buffer) {
    quern_release_texels(buffer);
    if (buffer->memory) clReleaseMemObject(buffer->memory);
    memset(buffer, 0, sizeof *buffer);
}

/* Makes a buffer at least `bytes` long, which may lose its contents. */
static inline quern_status quern_grow(quern_host *host, quern_buffer *buffer, size_t bytes) {
    /* A size that creeps up, as with a position in a cache, seldom needs a new buffer. */
    const cl_ulong ample = (cl_ulong)buffer->bytes + buffer->bytes / 4;
    if (buffer->bytes >= bytes) return QUERN_OK;
    if (bytes < ample && ample <= host->largest_buffer) bytes = (size_t)ample;
    quern_release_buffer(buffer);
    QUERN_TRY(quern_create_buffer(host, bytes, &buffer->memory));
    buffer->bytes = bytes;
    return QUERN_OK;
}

static inline quern_status quern_grow_scratch(quern_host *host, int number, size_t bytes) {
    if (number >= host->scratch_count) {
        const size_t old_count = (size_t)host->scratch_count, count = (size_t)number + 1;
        quern_buffer *grown = (quern_buffer *)realloc(host->scratch, count * sizeof *grown);
        QUERN_TRY(quern_check_memory(host, grown));
        memset(grown + old_count, 0, (count - old_count) * sizeof *grown);
        host->scratch = grown;
        host->scratch_count = number + 1;
    }
    return quern_grow(host, &host->scratch[number], bytes);
}

/* All of a buffer, as texels of four unsigned channels of 2^`channel` bytes each, or else null. */
static inline cl_mem quern_texels_of(const quern_host *host, quern_buffer *buffer, int channel) {
    static const cl_channel_type types[] = {CL_UNSIGNED_INT8, CL_UNSIGNED_INT16, CL_UNSIGNED_INT32};
    const cl_image_format format = {CL_RGBA, types[channel]};
    cl_image_desc description;
    size_t bytes = 0, most = 0;
    if (buffer->texels[channel] || !buffer->memory) return buffer->texels[channel];
    clGetMemObjectInfo(buffer->memory, CL_MEM_SIZE, sizeof bytes, &bytes, NULL);
    clGetDeviceInfo(host->device, CL_DEVICE_IMAGE_MAX_BUFFER_SIZE, sizeof most, &most, NULL);
    memset(&description, 0, sizeof description);
    description.image_type = CL_MEM_OBJECT_IMAGE1D_BUFFER;
    description.image_width = bytes >> (2 + channel);
    description.buffer = buffer->memory;
    if (description.image_width == 0 || description.image_width > most) return NULL;
    return buffer->texels[channel] =
               clCreateImage(host->context, CL_MEM_READ_ONLY, &format, &description, NULL, NULL);
}

#endif /* QUERN_MEMORY_H */
