/* Having the driver build functions, and trying again when it fails. */

#ifndef QUERN_BUILD_H
#define QUERN_BUILD_H

#include "device.h"

/* For the caller to free. Null if there is no memory. */
static inline char *quern_copy(const char *text) {
    char *copy = (char *)malloc(strlen(text) + 1);
    return copy ? strcpy(copy, text) : NULL;
}

/* Says that a failure leads to trying something else, unless that has been said. */
static inline void quern_fall_back(quern_host *host, const char *failure, const char *next,
                                   const char *name) {
    char text[sizeof host->message + 256];
    quern_warning *warning;
    snprintf(text, sizeof text, "%.*s; trying %s `%s`", (int)strcspn(failure, "\n"), failure, next,
             name);
    for (warning = host->warnings; warning; warning = warning->next) {
        if (warning->text && !strcmp(warning->text, text)) return;
    }
    QUERN_WARN(text);
    warning = (quern_warning *)malloc(sizeof *warning);
    if (!warning) return;
    warning->text = quern_copy(text);
    warning->next = host->warnings;
    host->warnings = warning;
}

/* Adds the log's first error, or else its first line, and then the log if there is more of it. */
static inline void quern_say_log(quern_host *host, const char *log) {
    const char *cause = strstr(log, "error");
    if (!cause) cause = log;
    while (cause > log && cause[-1] != '\n') cause--;
    cause += strspn(cause, " \t");
    quern_say(host, "%.*s", (int)strcspn(cause, "\r\n"), cause);
    if (strchr(log, '\n')) quern_say(host, "\n%s", log);
}

/* `program` is null unless its log may have the cause. */
static inline quern_status quern_build_failure(quern_host *host, const quern_function *function,
                                               cl_program program, cl_int code) {
    static const char spaces[] = " \t\r\n";
    const quern_status status = QUERN_FAIL(
        host, QUERN_DRIVER_ERROR, "the device could not build the kernel `%s`: ", function->name);
    size_t length = 0;
    char *log;
    if (program) {
        clGetProgramBuildInfo(program, host->device, CL_PROGRAM_BUILD_LOG, 0, NULL, &length);
    }
    log = (char *)calloc(length + 1, 1);
    if (log && length > 0) {
        clGetProgramBuildInfo(program, host->device, CL_PROGRAM_BUILD_LOG, length, log, NULL);
    }
    while (log && length > 0 && strchr(spaces, log[length - 1])) log[--length] = '\0';
    if (log && length > 0) {
        quern_say_log(host, log + strspn(log, spaces));
    } else {
        quern_say(host, "OpenCL error %d", (int)code);
    }
    free(log);
    return status;
}

/* Leaves the kernel as it was, unless the new one can have groups of `items`. */
static inline quern_status quern_build(quern_host *host, const quern_entry *entry,
                                       quern_kernel *kernel, quern_rows options, size_t items) {
    const quern_function *function = kernel->function;
    /* OpenCL does not write to the lines, although its declaration would let it. */
    const char **lines = (const char **)(uintptr_t)(entry->lines + function->lines.first);
    cl_kernel handle = NULL;
    size_t largest_group = 0;
    char *words;
    cl_int code;
    cl_program program = clCreateProgramWithSource(host->context, (cl_uint)function->lines.count,
                                                   lines, NULL, &code);
    if (code != CL_SUCCESS) return quern_build_failure(host, function, NULL, code);
    words = quern_join_options(host, entry, options);
    code = words ? clBuildProgram(program, 1, &host->device, words, NULL, NULL)
                 : CL_OUT_OF_HOST_MEMORY;
    free(words);
    if (code == CL_SUCCESS) {
        handle = clCreateKernel(program, function->name, &code);
        if (code != CL_SUCCESS) quern_build_failure(host, function, NULL, code);
    } else {
        quern_build_failure(host, function, program, code);
    }
    clReleaseProgram(program);
    if (code != CL_SUCCESS) return QUERN_DRIVER_ERROR;
    clGetKernelWorkGroupInfo(handle, host->device, CL_KERNEL_WORK_GROUP_SIZE, sizeof largest_group,
                             &largest_group, NULL);
    if (largest_group < items) {
        clReleaseKernel(handle);
        return QUERN_UNSUPPORTED;
    }
    if (kernel->handle) clReleaseKernel(kernel->handle);
    kernel->handle = handle;
    kernel->largest_group = largest_group;
    return QUERN_OK;
}

/* Answers the failure in the message by building the function another way, if there is one left. */
static inline quern_status quern_retry(quern_host *host, const quern_entry *entry,
                                       quern_kernel *kernel, size_t items) {
    char *added = kernel->has_retried ? NULL
                                      : quern_join_options(host, entry, kernel->function->added);
    const bool differs = added && *added;
    kernel->has_retried = true;
    if (differs) quern_fall_back(host, host->message, "again with", added);
    free(added);
    if (!differs) return QUERN_DRIVER_ERROR;
    return quern_build(host, entry, kernel, kernel->function->retry, items);
}

/* Builds the function the first time that it is wanted, if the device has what it needs. */
static inline quern_status quern_find_kernel(quern_host *host, const quern_entry *entry,
                                             const quern_step *dispatch, quern_kernel **found) {
    const quern_function *function = &entry->functions[dispatch->subject];
    quern_kernel *kernel = host->kernels;
    while (kernel && kernel->function != function) kernel = kernel->next;
    if (!kernel) {
        QUERN_TRY(quern_check_needs(host, entry, function->needs));
        kernel = (quern_kernel *)calloc(1, sizeof *kernel);
        QUERN_TRY(quern_check_memory(host, kernel));
        kernel->function = function;
        kernel->next = host->kernels;
        host->kernels = kernel;
        kernel->buffers = (cl_mem *)calloc((size_t)dispatch->children.count + 1, sizeof(cl_mem));
        kernel->argument_count = kernel->buffers ? dispatch->children.count : 0;
        if (kernel->buffers && quern_build(host, entry, kernel, function->options, 0) != QUERN_OK &&
            quern_retry(host, entry, kernel, 0) != QUERN_OK) {
            kernel->failure = quern_copy(host->message);
        }
    }
    *found = kernel;
    if (kernel->handle) return QUERN_OK;
    QUERN_TRY(quern_check_memory(host, kernel->failure));
    return QUERN_FAIL(host, QUERN_DRIVER_ERROR, "%s", kernel->failure);
}

static inline void quern_release_kernels(quern_host *host) {
    while (host->kernels) {
        quern_kernel *kernel = host->kernels;
        host->kernels = kernel->next;
        if (kernel->handle) clReleaseKernel(kernel->handle);
        for (int i = 0; i < kernel->argument_count; i++) {
            if (kernel->buffers[i]) clReleaseMemObject(kernel->buffers[i]);
        }
        free(kernel->buffers);
        free(kernel->failure);
        free(kernel);
    }
    while (host->warnings) {
        quern_warning *warning = host->warnings;
        host->warnings = warning->next;
        free(warning->text);
        free(warning);
    }
}

#endif /* QUERN_BUILD_H */
