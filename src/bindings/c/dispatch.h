/* One launch of one kernel. */

#ifndef QUERN_DISPATCH_H
#define QUERN_DISPATCH_H

#include "bind.h"
#include "host.h"

typedef enum quern_pass { QUERN_REHEARSE, QUERN_LAUNCH } quern_pass;

static inline size_t quern_group_size(const quern_function *function) {
    size_t items = 1;
    for (int i = 0; i < 3 && function->local[i]; i++) items *= function->local[i];
    return items;
}

static inline quern_status quern_local_size(quern_call *call, const quern_step *argument,
                                            int64_t *bytes) {
    return quern_demand(call, quern_listed(call, argument->formulas, 0), 64, "in %s, ",
                        "a size of local memory", bytes);
}

/* Builds the function, unless the device cannot run it. */
static inline quern_status quern_admit(quern_call *call, const quern_step *dispatch,
                                       quern_kernel **kernel) {
    const quern_function *function = &call->entry->functions[dispatch->subject];
    const size_t items = quern_group_size(function);
    quern_host *host = call->host;
    bool fits = true;
    uint64_t local_bytes = function->local_bytes;
    for (int i = 0; i < dispatch->children.count; i++) {
        const quern_step *argument = &call->entry->steps[dispatch->children.first + i];
        int64_t bytes = 0;
        if (argument->action != QUERN_PASS_LOCAL) continue;
        QUERN_TRY(quern_local_size(call, argument, &bytes));
        local_bytes += (uint64_t)bytes;
        if (local_bytes < (uint64_t)bytes) local_bytes = UINT64_MAX;
    }
    if (local_bytes > host->local_bytes) {
        return QUERN_FAIL(
            host, QUERN_UNSUPPORTED,
            "`%s` needs %" PRIu64 " bytes of local memory, but the device has %" PRIu64,
            call->entry->name, local_bytes, (uint64_t)host->local_bytes);
    }
    for (int i = 0; i < 3; i++) fits = fits && function->local[i] <= host->largest_group[i];
    if (fits) QUERN_TRY(quern_find_kernel(host, call->entry, dispatch, kernel));
    if (fits && items <= (*kernel)->largest_group) return QUERN_OK;
    return QUERN_FAIL(host, QUERN_UNSUPPORTED,
                      "`%s` needs work-groups of %" PRIu64 " items, which the device cannot run",
                      call->entry->name, (uint64_t)items);
}

/* An argument, as clSetKernelArg takes it. */
typedef struct quern_bytes {
    size_t size;
    union {
        cl_long aligned;
        unsigned char bytes[sizeof(((quern_operand *)0)->value)];
    } value;
} quern_bytes;

static inline quern_status quern_give(quern_bytes *argument, const void *value, size_t size) {
    memcpy(argument->value.bytes, value, size);
    argument->size = size;
    return QUERN_OK;
}

static inline quern_status quern_give_operand(const quern_call *call, int position,
                                              quern_bytes *argument) {
    const quern_declaration *declaration = &call->entry->declarations[position];
    const quern_operand *operand = &call->operands[position];
    const int64_t lanes = declaration->lanes == 3 ? 4 : declaration->lanes;
    if (declaration->kind == QUERN_VALUE) {
        const size_t size = (size_t)(quern_scalar_size(declaration->scalar) * lanes);
        return quern_give(argument, operand->value, size);
    }
    if (declaration->kind == QUERN_SAMPLER) {
        return quern_give(argument, &operand->sampler_handle, sizeof(cl_sampler));
    }
    if (declaration->kind != QUERN_IMAGE && quern_is_empty(&operand->whole)) {
        return quern_give(argument, &call->host->spare, sizeof(cl_mem));
    }
    /* The first rehearsal comes before there is any scratch, and needs none. */
    if (position >= call->entry->parameter_count && call->host->scratch) {
        return quern_give(argument, &call->host->scratch[operand->buffer].memory, sizeof(cl_mem));
    }
    return quern_give(argument, &operand->whole.buffer, sizeof(cl_mem));
}

/* An operand, or the value of a formula. */
static inline quern_status quern_give_plain(quern_call *call, const quern_step *step,
                                            quern_bytes *argument) {
    const quern_formula *formula;
    int64_t wide;
    cl_int narrow;
    if (step->action == QUERN_PASS_OPERAND) {
        return quern_give_operand(call, step->subject, argument);
    }
    formula = quern_listed(call, step->formulas, 0);
    QUERN_TRY(quern_demand(call, formula, 64, "in %s, ", "a kernel argument", &wide));
    if (step->action == QUERN_PASS_I64) return quern_give(argument, &wide, sizeof wide);
    narrow = (cl_int)wide;
    if (narrow == wide) return quern_give(argument, &narrow, sizeof narrow);
    return QUERN_REFUSE(call, "`%s` is %" PRId64 ", which overflows an i32", formula->text, wide);
}

/* Puts a new buffer in the place of an old one, which the launches in the queue keep alive. */
static inline quern_status quern_upload(quern_host *host, const void *bytes, size_t size,
                                        cl_mem *buffer) {
    cl_int code;
    if (*buffer) clReleaseMemObject(*buffer);
    if (size == 0) return quern_create_buffer(host, 0, buffer);
    *buffer = clCreateBuffer(host->context, CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR, size,
                             (void *)(uintptr_t)bytes, &code);
    return quern_check(host, code, "allocating a buffer");
}

static inline quern_status quern_pack_values(quern_call *call, quern_rows values, quern_pass pass,
                                             cl_mem *buffer) {
    quern_bytes value;
    size_t size = 0;
    unsigned char *packed = (unsigned char *)calloc((size_t)values.count + 1, sizeof value.value);
    quern_status status = quern_check_memory(call->host, packed);
    for (int i = 0; i < values.count && status == QUERN_OK; i++) {
        status = quern_give_plain(call, &call->entry->steps[values.first + i], &value);
        if (status != QUERN_OK) break;
        memcpy(packed + size, value.value.bytes, value.size);
        size += value.size;
    }
    if (status == QUERN_OK && pass == QUERN_LAUNCH) {
        status = quern_upload(call->host, packed, size, buffer);
    }
    free(packed);
    return status;
}

/* `own` is the kernel's place for a buffer that is made for this argument. */
static inline quern_status quern_give_argument(quern_call *call, const quern_step *step,
                                               quern_pass pass, cl_mem *own,
                                               quern_bytes *argument) {
    quern_host *host = call->host;
    switch (step->action) {
    case QUERN_PASS_PACKED: QUERN_TRY(quern_pack_values(call, step->children, pass, own)); break;
    case QUERN_PASS_TABLE:
        if (!*own) {
            const quern_table *table = &call->entry->tables[step->subject];
            QUERN_TRY(quern_upload(host, table->scalars, table->bytes, own));
        }
        break;
    case QUERN_PASS_LOCAL: {
        int64_t bytes = 0;
        QUERN_TRY(quern_local_size(call, step, &bytes));
        argument->size = (size_t)bytes;
        return QUERN_OK;
    }
    case QUERN_PASS_FAULT_RECORD:
        if (pass == QUERN_REHEARSE) break;
        QUERN_TRY(quern_use_record(host, call->entry));
        call->can_fault = true;
        return quern_give(argument, &host->records[host->records_in_use - 1].memory,
                          sizeof(cl_mem));
    default: return quern_give_plain(call, step, argument);
    }
    return quern_give(argument, own, sizeof(cl_mem));
}

/* After an error, nothing has been enqueued. */
static inline quern_status quern_enqueue(quern_call *call, const quern_step *dispatch,
                                         quern_pass pass, quern_kernel *kernel,
                                         const size_t *global) {
    const quern_function *function = kernel->function;
    cl_int code = CL_SUCCESS;
    for (int i = 0; i < dispatch->children.count && code == CL_SUCCESS; i++) {
        const quern_step *step = &call->entry->steps[dispatch->children.first + i];
        quern_bytes argument;
        QUERN_TRY(quern_give_argument(call, step, pass, &kernel->buffers[i], &argument));
        if (pass == QUERN_REHEARSE) continue;
        code = clSetKernelArg(kernel->handle, (cl_uint)i, argument.size,
                              step->action == QUERN_PASS_LOCAL ? NULL : argument.value.bytes);
    }
    if (code == CL_SUCCESS && pass == QUERN_LAUNCH) {
        code = clEnqueueNDRangeKernel(call->host->queue, kernel->handle,
                                      (cl_uint)dispatch->formulas.count, NULL, global,
                                      function->local[0] ? function->local : NULL, 0, NULL, NULL);
        call->is_committed = call->is_committed || (code == CL_SUCCESS && function->has_effects);
    }
    if (code == CL_SUCCESS) return QUERN_OK;
    return QUERN_FAIL(call->host, QUERN_DRIVER_ERROR,
                      "the device could not launch the kernel `%s`: OpenCL error %d",
                      function->name, (int)code);
}

static inline quern_status quern_dispatch(quern_call *call, const quern_step *step,
                                          quern_pass pass) {
    quern_host *host = call->host;
    quern_kernel *kernel = NULL;
    size_t global[3] = {1, 1, 1};
    char failure[sizeof host->message];
    quern_status status;
    for (int i = 0; i < step->formulas.count; i++) {
        int64_t size;
        QUERN_TRY(quern_demand(call, quern_listed(call, step->formulas, i), 64, "in %s, ",
                               "a launch size", &size));
        global[i] = size > 0 ? (size_t)size : 0;
    }
    if (!global[0] || !global[1] || !global[2]) return QUERN_OK;
    QUERN_TRY(quern_admit(call, step, &kernel));
    status = quern_enqueue(call, step, pass, kernel, global);
    if (status != QUERN_DRIVER_ERROR) return status;
    memcpy(failure, host->message, sizeof failure);
    if (quern_retry(host, call->entry, kernel, quern_group_size(kernel->function)) != QUERN_OK) {
        return QUERN_FAIL(host, status, "%s", failure);
    }
    return quern_enqueue(call, step, pass, kernel, global);
}

#endif /* QUERN_DISPATCH_H */
