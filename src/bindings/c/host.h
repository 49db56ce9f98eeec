/* What lasts from call to call: the device's limits, scratch and fault records. */

#ifndef QUERN_HOST_H
#define QUERN_HOST_H

#include "build.h"

static inline quern_status quern_create_buffer(quern_host *host, size_t bytes, cl_mem *buffer) {
    cl_int code;
    /* OpenCL has no empty buffers. */
    if (bytes == 0) bytes = 1;
    *buffer = clCreateBuffer(host->context, CL_MEM_READ_WRITE, bytes, NULL, &code);
    return quern_check(host, code, "allocating a buffer");
}

static inline quern_status quern_ask_device(quern_host *host, cl_device_info question, size_t size,
                                            void *answer) {
    const cl_int code = clGetDeviceInfo(host->device, question, size, answer, NULL);
    return quern_check(host, code, "asking about the device");
}

static inline quern_status quern_learn_device(quern_host *host) {
    size_t largest_group[16] = {0};
    QUERN_TRY(quern_ask_device(host, CL_DEVICE_LOCAL_MEM_SIZE, sizeof host->local_bytes,
                               &host->local_bytes));
    QUERN_TRY(
        quern_ask_device(host, CL_DEVICE_MAX_WORK_ITEM_SIZES, sizeof largest_group, largest_group));
    memcpy(host->largest_group, largest_group, sizeof host->largest_group);
    return QUERN_OK;
}

static inline quern_status quern_open(quern_host **opened, cl_context context,
                                      cl_command_queue queue) {
    quern_host *host = *opened = (quern_host *)calloc(1, sizeof(quern_host));
    cl_command_queue_properties properties = 0;
    if (!host) return QUERN_DRIVER_ERROR;
    clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof context, &host->context, NULL);
    clGetCommandQueueInfo(queue, CL_QUEUE_DEVICE, sizeof host->device, &host->device, NULL);
    clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, sizeof properties, &properties, NULL);
    if (!context || host->context != context) {
        return QUERN_FAIL(host, QUERN_BAD_ARGUMENT, "the queue is not one of this context");
    }
    if (properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) {
        return QUERN_FAIL(host, QUERN_BAD_ARGUMENT, "the queue must be in order");
    }
    QUERN_TRY(quern_learn_device(host));
    QUERN_TRY(quern_create_buffer(host, 0, &host->spare));
    host->queue = queue;
    clRetainCommandQueue(queue);
    clRetainContext(context);
    return QUERN_OK;
}

static inline const char *quern_message(const quern_host *host) {
    return host ? host->message : "out of host memory";
}

static inline void quern_close(quern_host *host) {
    if (!host) return;
    if (host->queue) clFinish(host->queue);
    quern_release_kernels(host);
    for (int i = 0; i < host->scratch_count; i++) {
        if (host->scratch[i].memory) clReleaseMemObject(host->scratch[i].memory);
    }
    for (int i = 0; i < QUERN_FAULT_RECORDS; i++) {
        if (host->records[i].memory) clReleaseMemObject(host->records[i].memory);
    }
    if (host->snapshot.memory) clReleaseMemObject(host->snapshot.memory);
    if (host->spare) clReleaseMemObject(host->spare);
    if (host->queue) {
        clReleaseCommandQueue(host->queue);
        clReleaseContext(host->context);
    }
    free(host->scratch);
    free(host);
}

/* Makes a buffer at least `bytes` long, which may lose its contents. */
static inline quern_status quern_grow(quern_host *host, quern_buffer *buffer, size_t bytes) {
    if (buffer->bytes >= bytes) return QUERN_OK;
    if (buffer->memory) clReleaseMemObject(buffer->memory);
    buffer->bytes = 0;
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

/* Reads the first word of a buffer. */
static inline quern_status quern_read_word(quern_host *host, cl_mem buffer, cl_bool waits,
                                           cl_int *word) {
    const cl_int code =
        clEnqueueReadBuffer(host->queue, buffer, waits, 0, sizeof *word, word, 0, NULL, NULL);
    return quern_check(host, code, "reading a flag");
}

/* Waits for the fault records in use, keeps the first fault, and frees them for other calls. */
static inline quern_status quern_read_records(quern_host *host) {
    const int count = host->records_in_use;
    host->records_in_use = 0;
    for (int i = 0; i < count && !host->fault; i++) {
        const quern_entry *entry = host->records[i].entry;
        const quern_rows sites = quern_schedule_of(host, entry)->faults;
        cl_int words[QUERN_FAULT_WORDS];
        const cl_int code = clEnqueueReadBuffer(host->queue, host->records[i].memory, CL_TRUE, 0,
                                                sizeof words, words, 0, NULL, NULL);
        QUERN_TRY(quern_check(host, code, "reading a fault record"));
        if (words[0] < 1 || words[0] > sites.count) continue;
        host->fault = &entry->faults[sites.first + words[0] - 1];
        memcpy(host->fault_details, words + 1, sizeof host->fault_details);
    }
    return QUERN_OK;
}

/* Makes the last record in use one for this entry point. */
static inline quern_status quern_use_record(quern_host *host, const quern_entry *entry) {
    static const cl_int zeros[QUERN_FAULT_WORDS] = {0};
    quern_record *record;
    cl_int code;
    if (host->records_in_use > 0 && host->records[host->records_in_use - 1].entry == entry) {
        return QUERN_OK;
    }
    if (host->records_in_use == QUERN_FAULT_RECORDS) QUERN_TRY(quern_read_records(host));
    record = &host->records[host->records_in_use];
    if (!record->memory) QUERN_TRY(quern_create_buffer(host, sizeof zeros, &record->memory));
    code = clEnqueueWriteBuffer(host->queue, record->memory, CL_FALSE, 0, sizeof zeros, zeros, 0,
                                NULL, NULL);
    QUERN_TRY(quern_check(host, code, "clearing a fault record"));
    record->entry = entry;
    host->records_in_use++;
    return QUERN_OK;
}

static inline quern_status quern_wait(quern_host *host) {
    const quern_fault *fault;
    if (!host || !host->queue) return QUERN_BAD_ARGUMENT;
    QUERN_TRY(quern_check(host, clFinish(host->queue), "waiting"));
    QUERN_TRY(quern_read_records(host));
    fault = host->fault;
    host->fault = NULL;
    if (!fault) return QUERN_OK;
    return quern_at(host,
                    QUERN_FAIL(host, QUERN_FAULT, fault->message, (int)host->fault_details[0],
                               (int)host->fault_details[1]),
                    fault->location);
}

#endif /* QUERN_HOST_H */
