/* What lasts from call to call: the device's limits, built kernels, scratch and fault records. */

#ifndef QUERN_HOST_H
#define QUERN_HOST_H

#include "tables.h"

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
    size_t largest_group[16] = {0}, length = 0;
    QUERN_TRY(quern_ask_device(host, CL_DEVICE_TYPE, sizeof host->device_type, &host->device_type));
    QUERN_TRY(quern_ask_device(host, CL_DEVICE_SINGLE_FP_CONFIG, sizeof host->float_config,
                               &host->float_config));
    QUERN_TRY(quern_ask_device(host, CL_DEVICE_LOCAL_MEM_SIZE, sizeof host->local_bytes,
                               &host->local_bytes));
    QUERN_TRY(
        quern_ask_device(host, CL_DEVICE_MAX_WORK_ITEM_SIZES, sizeof largest_group, largest_group));
    QUERN_TRY(quern_ask_device(host, CL_DEVICE_VERSION, sizeof host->version, host->version));
    memcpy(host->largest_group, largest_group, sizeof host->largest_group);
    clGetDeviceInfo(host->device, CL_DEVICE_EXTENSIONS, 0, NULL, &length);
    host->extensions = (char *)calloc(length + 1, 1);
    QUERN_TRY(quern_check_memory(host, host->extensions));
    return quern_ask_device(host, CL_DEVICE_EXTENSIONS, length, host->extensions);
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
    while (host->kernels) {
        quern_kernel *kernel = host->kernels;
        host->kernels = kernel->next;
        clReleaseKernel(kernel->handle);
        free(kernel);
    }
    for (int i = 0; i < host->scratch_count; i++) {
        if (host->scratch[i].memory) clReleaseMemObject(host->scratch[i].memory);
    }
    for (int i = 0; i < QUERN_FAULT_RECORDS; i++) {
        if (host->records[i].memory) clReleaseMemObject(host->records[i].memory);
    }
    if (host->spare) clReleaseMemObject(host->spare);
    if (host->queue) {
        clReleaseCommandQueue(host->queue);
        clReleaseContext(host->context);
    }
    free(host->scratch);
    free(host->extensions);
    free(host);
}

/* Whether the first `length` characters of `word` are among some words that spaces separate. */
static inline bool quern_lists(const char *words, const char *word, size_t length) {
    while (*words && (strcspn(words, " ") != length || strncmp(words, word, length))) {
        words += strcspn(words, " ");
        words += strspn(words, " ");
    }
    return *words != '\0';
}

static inline quern_status quern_check_extensions(quern_host *host, const char *entry,
                                                  const char *needed) {
    static const char intels[] = "cl_intel_subgroups";
    while (*needed) {
        const size_t length = strcspn(needed, " ");
        const bool is_met_otherwise = quern_lists("cl_khr_subgroups", needed, length) &&
                                      quern_lists(host->extensions, intels, sizeof intels - 1);
        if (!is_met_otherwise && !quern_lists(host->extensions, needed, length)) {
            return QUERN_FAIL(host, QUERN_UNSUPPORTED, "`%s` needs %.*s, which the device lacks",
                              entry, (int)length, needed);
        }
        needed += length + strspn(needed + length, " ");
    }
    return QUERN_OK;
}

static inline void quern_say_build_log(quern_host *host, cl_program program) {
    size_t length = 0;
    char *log;
    clGetProgramBuildInfo(program, host->device, CL_PROGRAM_BUILD_LOG, 0, NULL, &length);
    log = (char *)calloc(length + 1, 1);
    if (!log) return;
    clGetProgramBuildInfo(program, host->device, CL_PROGRAM_BUILD_LOG, length, log, NULL);
    quern_say(host, "\n%s", log);
    free(log);
}

static inline const quern_schedule *quern_schedule_of(const quern_host *host,
                                                      const quern_entry *entry) {
    return host->device_type & CL_DEVICE_TYPE_GPU ? &entry->gpu : &entry->cpu;
}

static inline void quern_choose_options(const quern_host *host, const quern_entry *entry,
                                        char *options, size_t size) {
    const bool can_round = host->float_config & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;
    const char *language = "1.2",
               *floats = entry->float_mode == QUERN_FAST ? " -cl-mad-enable" : "";
    /* Drivers declare the sub-group functions only for their newest language. */
    if (strstr(quern_schedule_of(host, entry)->extensions, "cl_khr_subgroups")) {
        if (strstr(host->version, "OpenCL 2") == host->version) language = "2.0";
        if (strstr(host->version, "OpenCL 3") == host->version) language = "3.0";
    }
    if (entry->float_mode == QUERN_STRICT && can_round) {
        floats = " -cl-fp32-correctly-rounded-divide-sqrt";
    }
    /* Without the macro, PoCL 7.1 declares no image functions in OpenCL C 1.2. */
    snprintf(options, size, "-cl-std=CL%s -w%s%s", language, floats,
             language[0] == '1' ? " -D__opencl_c_images=1" : "");
}

static inline quern_status quern_build(quern_host *host, const quern_entry *entry,
                                       quern_kernel *kernel) {
    const quern_function *function = kernel->function;
    char options[128];
    /* OpenCL does not write to the lines, although its declaration would let it. */
    const char **lines = (const char **)(uintptr_t)(entry->lines + function->lines.first);
    quern_status status;
    cl_int code;
    cl_program program = clCreateProgramWithSource(host->context, (cl_uint)function->lines.count,
                                                   lines, NULL, &code);
    QUERN_TRY(quern_check(host, code, "creating a program"));
    quern_choose_options(host, entry, options, sizeof options);
    code = clBuildProgram(program, 1, &host->device, options, NULL, NULL);
    if (code == CL_SUCCESS) kernel->handle = clCreateKernel(program, function->name, &code);
    status = quern_check(host, code, "building a kernel");
    if (status == QUERN_OK) {
        clGetKernelWorkGroupInfo(kernel->handle, host->device, CL_KERNEL_WORK_GROUP_SIZE,
                                 sizeof kernel->largest_group, &kernel->largest_group, NULL);
    } else {
        quern_say_build_log(host, program);
    }
    clReleaseProgram(program);
    return status;
}

/* Builds the function the first time that it is wanted. */
static inline quern_status quern_find_kernel(quern_host *host, const quern_entry *entry,
                                             const quern_function *function, quern_kernel **found) {
    quern_kernel built = {function, NULL, 0, host->kernels};
    for (*found = host->kernels; *found; *found = (*found)->next) {
        if ((*found)->function == function) return QUERN_OK;
    }
    QUERN_TRY(quern_build(host, entry, &built));
    *found = (quern_kernel *)malloc(sizeof built);
    if (*found) {
        **found = built;
        host->kernels = *found;
    } else {
        clReleaseKernel(built.handle);
    }
    return quern_check_memory(host, *found);
}

/* The scratch buffer with this number, made at least `bytes` long. */
static inline quern_status quern_find_scratch(quern_host *host, int number, size_t bytes,
                                              cl_mem *found) {
    quern_buffer *buffer;
    if (number >= host->scratch_count) {
        const size_t old_count = (size_t)host->scratch_count, count = (size_t)number + 1;
        quern_buffer *grown = (quern_buffer *)realloc(host->scratch, count * sizeof *grown);
        QUERN_TRY(quern_check_memory(host, grown));
        memset(grown + old_count, 0, (count - old_count) * sizeof *grown);
        host->scratch = grown;
        host->scratch_count = number + 1;
    }
    buffer = &host->scratch[number];
    if (buffer->bytes < bytes) {
        if (buffer->memory) clReleaseMemObject(buffer->memory);
        buffer->bytes = 0;
        QUERN_TRY(quern_create_buffer(host, bytes, &buffer->memory));
        buffer->bytes = bytes;
    }
    *found = buffer->memory;
    return QUERN_OK;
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
