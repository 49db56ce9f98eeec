/* Having the driver build functions, and trying again when it fails. */

#ifndef QUERN_BUILD_H
#define QUERN_BUILD_H

#include "cache.h"
#include "device.h"

/* Says that a failure leads to trying something else, unless that has been said. `name` may be null. */
static inline void quern_fall_back(quern_host *host, const char *failure, const char *next,
                                   const char *name) {
    char text[sizeof host->message + 256];
    quern_warning *warning;
    snprintf(text, sizeof text, "%.*s; trying %s%s%s%s", (int)strcspn(failure, "\n"), failure, next,
             name ? " `" : "", name ? name : "", name ? "`" : "");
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

/* From a binary, or if that is null from the source. */
static inline quern_status quern_build(quern_host *host, const quern_entry *entry,
                                       const quern_function *function, const unsigned char *binary,
                                       size_t size, const char *options, cl_program *program) {
    /* OpenCL does not write to the lines, although its declaration would let it. */
    const char **lines = (const char **)(uintptr_t)(entry->lines + function->lines.first);
    const cl_uint count = (cl_uint)function->lines.count;
    cl_int code;
    *program =
        binary ? clCreateProgramWithBinary(host->context, 1, &host->device, &size, &binary, NULL, &code)
               : clCreateProgramWithSource(host->context, count, lines, NULL, &code);
    if (code != CL_SUCCESS) return quern_build_failure(host, function, NULL, code);
    code = clBuildProgram(*program, 1, &host->device, options, NULL, NULL);
    if (code == CL_SUCCESS) return QUERN_OK;
    quern_build_failure(host, function, *program, code);
    clReleaseProgram(*program);
    return QUERN_DRIVER_ERROR;
}

static inline quern_status quern_build_cached(quern_host *host, const quern_entry *entry,
                                              const quern_function *function, const char *options,
                                              cl_program *program) {
    char *path = quern_cache_path(host, function, options);
    size_t size = 0;
    unsigned char *binary = quern_cache_load(path, &size);
    quern_status status = QUERN_DRIVER_ERROR;
    if (binary) status = quern_build(host, entry, function, binary, size, options, program);
    if (binary && status != QUERN_OK) {
        quern_fall_back(host, host->message, "again without the cache", NULL);
    }
    free(binary);
    if (status != QUERN_OK) {
        status = quern_build(host, entry, function, NULL, 0, options, program);
        if (status == QUERN_OK) {
            quern_save_later(host, *program, path);
            return status;
        }
    }
    free(path);
    return status;
}

/* The one that `--precompile` made for this very driver, if any. */
static inline const quern_binary *quern_binary_for(const quern_host *host, const quern_entry *entry,
                                                   const quern_function *function) {
    for (int i = 0; i < function->binaries.count; i++) {
        const quern_binary *binary = &entry->binaries[function->binaries.first + i];
        if (!strcmp(binary->driver, host->driver)) return binary;
    }
    return NULL;
}

/* Leaves the kernel as it was, unless the new one can have groups of `items`. */
static inline quern_status quern_take_route(quern_host *host, const quern_entry *entry,
                                            quern_kernel *kernel, quern_route route, size_t items) {
    const quern_function *function = kernel->function;
    const quern_binary *binary = quern_binary_for(host, entry, function);
    char *options = quern_join_options(
        host, entry, route == QUERN_FROM_RETRY ? function->retry : function->options);
    size_t largest_group = 0;
    cl_program program = NULL;
    cl_kernel handle;
    cl_int code;
    quern_status status;
    kernel->untried = (quern_route)(route + 1);
    QUERN_TRY(quern_check_memory(host, options));
    status = route == QUERN_FROM_BINARY
                 ? quern_build(host, entry, function, binary->bytes, binary->size, options, &program)
                 : quern_build_cached(host, entry, function, options, &program);
    free(options);
    QUERN_TRY(status);
    handle = clCreateKernel(program, function->name, &code);
    clReleaseProgram(program);
    if (code != CL_SUCCESS) return quern_build_failure(host, function, NULL, code);
    clGetKernelWorkGroupInfo(handle, host->device, CL_KERNEL_WORK_GROUP_SIZE, sizeof largest_group,
                             &largest_group, NULL);
    if (largest_group < items) {
        clReleaseKernel(handle);
        return QUERN_UNSUPPORTED;
    }
    if (kernel->handle) clReleaseKernel(kernel->handle);
    kernel->handle = handle;
    kernel->largest_group = largest_group;
    for (int i = 0; i < kernel->argument_count; i++) kernel->arguments[i].has_number = false;
    return QUERN_OK;
}

/* Answers the failure in the message by building the function another way, if one is left. */
static inline quern_status quern_retry(quern_host *host, const quern_entry *entry,
                                       quern_kernel *kernel, size_t items) {
    char *added;
    bool differs;
    if (kernel->untried == QUERN_FROM_SOURCE) {
        quern_fall_back(host, host->message, "OpenCL C", NULL);
        if (quern_take_route(host, entry, kernel, QUERN_FROM_SOURCE, items) == QUERN_OK) {
            return QUERN_OK;
        }
    }
    if (kernel->untried == QUERN_NO_ROUTE) return QUERN_DRIVER_ERROR;
    added = quern_join_options(host, entry, kernel->function->added);
    differs = added && *added;
    if (differs) quern_fall_back(host, host->message, "again with", added);
    free(added);
    if (!differs) return QUERN_DRIVER_ERROR;
    return quern_take_route(host, entry, kernel, QUERN_FROM_RETRY, items);
}

/* Builds the function the first time that it is wanted, if the device has what it needs. */
static inline quern_status quern_find_kernel(const quern_call *call, const quern_step *dispatch,
                                             quern_kernel **found) {
    quern_host *host = call->host;
    const quern_entry *entry = call->entry;
    quern_kernel *kernel = *found = &call->loaded->kernels[dispatch->subject];
    if (!kernel->function) {
        const quern_function *function = &entry->functions[dispatch->subject];
        const quern_route first =
            quern_binary_for(host, entry, function) ? QUERN_FROM_BINARY : QUERN_FROM_SOURCE;
        QUERN_TRY(quern_check_needs(host, entry, function->needs));
        kernel->arguments =
            (quern_held *)calloc((size_t)dispatch->children.count + 1, sizeof(quern_held));
        QUERN_TRY(quern_check_memory(host, kernel->arguments));
        kernel->argument_count = dispatch->children.count;
        kernel->function = function;
        if (quern_take_route(host, entry, kernel, first, 0) != QUERN_OK &&
            quern_retry(host, entry, kernel, 0) != QUERN_OK) {
            kernel->failure = quern_copy(host->message);
        }
    }
    if (kernel->handle) return QUERN_OK;
    QUERN_TRY(quern_check_memory(host, kernel->failure));
    return QUERN_FAIL(host, QUERN_DRIVER_ERROR, "%s", kernel->failure);
}

/* Chooses the entry point's schedule at its first call. */
static inline quern_status quern_load(quern_call *call) {
    quern_host *host = call->host;
    const quern_entry *entry = call->entry;
    const quern_schedule *schedule;
    quern_loaded *loaded;
    for (call->loaded = host->loaded; call->loaded; call->loaded = call->loaded->next) {
        if (call->loaded->entry == entry) return QUERN_OK;
    }
    schedule = quern_schedule_of(host, entry);
    QUERN_TRY(quern_check_needs(host, entry, schedule->needs));
    loaded = (quern_loaded *)calloc(1, sizeof *loaded +
                                           (size_t)entry->function_count * sizeof(quern_kernel));
    QUERN_TRY(quern_check_memory(host, loaded));
    loaded->entry = entry;
    loaded->schedule = schedule;
    loaded->kernels = (quern_kernel *)(loaded + 1);
    loaded->function_count = entry->function_count;
    loaded->next = host->loaded;
    call->loaded = host->loaded = loaded;
    return QUERN_OK;
}

static inline void quern_release_kernel(quern_kernel *kernel) {
    if (kernel->handle) clReleaseKernel(kernel->handle);
    for (int i = 0; i < kernel->argument_count; i++) {
        if (kernel->arguments[i].buffer) clReleaseMemObject(kernel->arguments[i].buffer);
    }
    free(kernel->arguments);
    free(kernel->failure);
}

static inline void quern_release_kernels(quern_host *host) {
    while (host->loaded) {
        quern_loaded *loaded = host->loaded;
        host->loaded = loaded->next;
        for (int i = 0; i < loaded->function_count; i++) quern_release_kernel(&loaded->kernels[i]);
        free(loaded);
    }
    while (host->warnings) {
        quern_warning *warning = host->warnings;
        host->warnings = warning->next;
        free(warning->text);
        free(warning);
    }
}

#endif /* QUERN_BUILD_H */
