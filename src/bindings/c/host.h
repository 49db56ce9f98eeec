/* What lasts from call to call: the device's limits, the caller's choices, and fault records. */

#ifndef QUERN_HOST_H
#define QUERN_HOST_H

#include "build.h"
#include "kept.h"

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
    QUERN_TRY(quern_ask_device(host, CL_DEVICE_MAX_MEM_ALLOC_SIZE, sizeof host->largest_buffer,
                               &host->largest_buffer));
    QUERN_TRY(quern_ask_device(host, CL_DEVICE_GLOBAL_MEM_SIZE, sizeof host->kept_limit,
                               &host->kept_limit));
    host->kept_limit /= 4;
    host->driver = quern_describe_driver(host->device);
    return quern_check_memory(host, host->driver);
}

static inline quern_status quern_open(quern_host **opened, cl_context context,
                                      cl_command_queue queue) {
    quern_host *host = *opened = (quern_host *)calloc(1, sizeof(quern_host));
    cl_command_queue_properties properties = 0;
    const char *cache = getenv("QUERN_CACHE");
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
    if (cache && *cache && strcmp(cache, "off")) QUERN_TRY(quern_set_cache(host, cache));
    host->queue = queue;
    clRetainCommandQueue(queue);
    clRetainContext(context);
    return QUERN_OK;
}

static inline const char *quern_message(const quern_host *host) {
    return host ? host->message : "out of host memory";
}

static inline void quern_set_preparing(quern_host *host, bool is_preparing) {
    if (host) host->is_preparing = is_preparing;
}

static inline void quern_set_observer(quern_host *host, quern_observer *observer, void *data) {
    if (!host) return;
    host->observer = observer;
    host->observer_data = data;
}

static inline void quern_close(quern_host *host) {
    if (!host) return;
    if (host->queue) clFinish(host->queue);
    quern_save_programs(host);
    quern_release_kernels(host);
    while (host->constants) quern_unmark_constant(host, host->constants->buffer.memory);
    for (int i = 0; i < host->scratch_count; i++) quern_release_buffer(&host->scratch[i]);
    for (int i = 0; i < QUERN_FAULT_RECORDS; i++) {
        if (host->records[i].memory) clReleaseMemObject(host->records[i].memory);
    }
    quern_release_buffer(&host->snapshot);
    if (host->spare) clReleaseMemObject(host->spare);
    if (host->queue) {
        clReleaseCommandQueue(host->queue);
        clReleaseContext(host->context);
    }
    free(host->scratch);
    free(host->driver);
    free(host->cache);
    free(host);
}

/* Reads the first words of a buffer. */
static inline quern_status quern_read_words(quern_host *host, cl_mem buffer, cl_bool waits,
                                            int count, cl_int *words) {
    const cl_int code = clEnqueueReadBuffer(host->queue, buffer, waits, 0,
                                            (size_t)count * sizeof *words, words, 0, NULL, NULL);
    return quern_check(host, code, "reading a flag");
}

/* Waits for the fault records in use, keeps the first fault, and frees them for other calls. */
static inline quern_status quern_read_records(quern_host *host) {
    const int count = host->records_in_use;
    host->records_in_use = 0;
    for (int i = 0; i < count && !host->fault; i++) {
        const quern_entry *entry = host->records[i].loaded->entry;
        const quern_rows sites = host->records[i].loaded->schedule->faults;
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
static inline quern_status quern_use_record(quern_host *host, const quern_loaded *loaded) {
    static const cl_int zeros[QUERN_FAULT_WORDS] = {0};
    quern_record *record;
    cl_int code;
    if (host->records_in_use > 0 && host->records[host->records_in_use - 1].loaded == loaded) {
        return QUERN_OK;
    }
    if (host->records_in_use == QUERN_FAULT_RECORDS) QUERN_TRY(quern_read_records(host));
    record = &host->records[host->records_in_use];
    if (!record->memory) QUERN_TRY(quern_create_buffer(host, sizeof zeros, &record->memory));
    code = clEnqueueWriteBuffer(host->queue, record->memory, CL_FALSE, 0, sizeof zeros, zeros, 0,
                                NULL, NULL);
    QUERN_TRY(quern_check(host, code, "clearing a fault record"));
    record->loaded = loaded;
    host->records_in_use++;
    return QUERN_OK;
}

static inline quern_status quern_wait(quern_host *host) {
    const quern_fault *fault;
    cl_int code;
    if (!host || !host->queue) return QUERN_BAD_ARGUMENT;
    code = clFinish(host->queue);
    /* What failed may have been filling a form. */
    if (code != CL_SUCCESS) quern_forget(host, NULL);
    QUERN_TRY(quern_check(host, code, "waiting"));
    quern_save_programs(host);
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
