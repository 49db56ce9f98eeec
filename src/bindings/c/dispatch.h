/* One launch of one kernel. */

#ifndef QUERN_DISPATCH_H
#define QUERN_DISPATCH_H

#include "host.h"

/* A variant is admitted, which is a rehearsal with real memory, just before it is launched. */
typedef enum quern_pass { QUERN_REHEARSE, QUERN_ADMIT, QUERN_LAUNCH } quern_pass;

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
    if (fits) QUERN_TRY(quern_find_kernel(call, dispatch, kernel));
    if (fits && items <= (*kernel)->largest_group) return QUERN_OK;
    return QUERN_FAIL(host, QUERN_UNSUPPORTED,
                      "`%s` needs work-groups of %" PRIu64 " items, which the device cannot run",
                      call->entry->name, (uint64_t)items);
}

/* That of a tensor. */
static inline quern_buffer *quern_buffer_of(const quern_call *call, int position) {
    quern_operand *operand = &call->operands[position];
    if (operand->form) return &operand->form->buffer;
    if (operand->constant) return &operand->constant->buffer;
    if (position >= call->entry->parameter_count) return &call->host->scratch[operand->buffer];
    operand->shown.memory = operand->whole.buffer;
    return &operand->shown;
}

/* An argument, as clSetKernelArg takes it. A formula's value is held in it. */
typedef struct quern_bytes {
    size_t size;
    const void *start;
    int64_t wide;
    cl_int narrow;
} quern_bytes;

static inline quern_status quern_give(quern_bytes *argument, const void *start, size_t size) {
    argument->start = start;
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
    return quern_give(argument, &quern_buffer_of(call, position)->memory, sizeof(cl_mem));
}

static inline quern_status quern_give_number(quern_call *call, const quern_step *step,
                                             quern_bytes *argument) {
    const quern_formula *formula = quern_listed(call, step->formulas, 0);
    const quern_name *name = formula->op == QUERN_NAME ? &call->names[formula->left] : NULL;
    if (name && name->is_known) {
        argument->wide = name->value;
    } else {
        QUERN_TRY(quern_demand(call, formula, 64, "in %s, ", "a kernel argument", &argument->wide));
    }
    if (step->action == QUERN_PASS_I64) return quern_give(argument, &argument->wide, sizeof(int64_t));
    argument->narrow = (cl_int)argument->wide;
    if (argument->narrow == argument->wide) {
        return quern_give(argument, &argument->narrow, sizeof(cl_int));
    }
    return QUERN_REFUSE(call, "`%s` is %" PRId64 ", which overflows an i32", formula->text,
                        argument->wide);
}

static inline quern_status quern_give_texels(const quern_call *call, const quern_step *step,
                                             quern_bytes *argument) {
    const int position = step->subject, channel = step->formulas.first;
    const quern_operand *operand = &call->operands[position];
    quern_buffer *buffer = quern_buffer_of(call, position);
    const bool is_written =
        position < call->entry->parameter_count && !operand->constant &&
        (quern_has_memory(operand) ? quern_is_beside_output(call, position) : !operand->is_given);
    if (is_written || !quern_texels_of(call->host, buffer, channel)) {
        return QUERN_FAIL(call->host, QUERN_UNSUPPORTED, "the device cannot read `%s` as an image",
                          call->entry->declarations[position].name);
    }
    return quern_give(argument, &buffer->texels[channel], sizeof(cl_mem));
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

static inline quern_status quern_pack_values(quern_call *call, quern_rows values, cl_mem *buffer) {
    quern_bytes value;
    size_t size = 0;
    unsigned char *packed =
        (unsigned char *)calloc((size_t)values.count + 1, sizeof call->operands->value);
    quern_status status = quern_check_memory(call->host, packed);
    for (int i = 0; i < values.count && status == QUERN_OK; i++) {
        const quern_step *step = &call->entry->steps[values.first + i];
        status = step->action == QUERN_PASS_OPERAND ? quern_give_operand(call, step->subject, &value)
                                                    : quern_give_number(call, step, &value);
        if (status != QUERN_OK) break;
        memcpy(packed + size, value.start, value.size);
        size += value.size;
    }
    if (status == QUERN_OK) status = quern_upload(call->host, packed, size, buffer);
    free(packed);
    return status;
}

static inline bool quern_is_number(const quern_step *argument) {
    return argument->action == QUERN_PASS_I32 || argument->action == QUERN_PASS_I64;
}

/* Finds all that can be wrong with some arguments. */
static inline quern_status quern_check_arguments(quern_call *call, quern_rows rows, quern_pass pass) {
    for (int row = rows.first; row < rows.first + rows.count; row++) {
        const quern_step *step = &call->entry->steps[row];
        quern_bytes argument;
        if (quern_is_number(step)) {
            QUERN_TRY(quern_give_number(call, step, &argument));
        } else if (step->action == QUERN_PASS_PACKED) {
            QUERN_TRY(quern_check_arguments(call, step->children, pass));
        } else if (step->action == QUERN_PASS_TEXELS && pass == QUERN_ADMIT) {
            QUERN_TRY(quern_give_texels(call, step, &argument));
        }
    }
    return QUERN_OK;
}

/* `own` is the kernel's place for a buffer that is made for this argument. */
static inline quern_status quern_give_argument(quern_call *call, const quern_step *step, cl_mem *own,
                                               quern_bytes *argument) {
    quern_host *host = call->host;
    switch (step->action) {
    case QUERN_PASS_OPERAND: return quern_give_operand(call, step->subject, argument);
    case QUERN_PASS_TEXELS: return quern_give_texels(call, step, argument);
    case QUERN_PASS_PACKED: QUERN_TRY(quern_pack_values(call, step->children, own)); break;
    case QUERN_PASS_TABLE:
        if (!*own) {
            const quern_table *table = &call->entry->tables[step->subject];
            QUERN_TRY(quern_upload(host, table->scalars, table->bytes, own));
        }
        break;
    case QUERN_PASS_LOCAL:
        QUERN_TRY(quern_local_size(call, step, &argument->wide));
        return quern_give(argument, NULL, (size_t)argument->wide);
    case QUERN_PASS_FAULT_RECORD:
        QUERN_TRY(quern_use_record(host, call->loaded));
        call->can_fault = true;
        return quern_give(argument, &host->records[host->records_in_use - 1].memory,
                          sizeof(cl_mem));
    default: return quern_give_number(call, step, argument);
    }
    return quern_give(argument, own, sizeof(cl_mem));
}

/* After an error, nothing has been enqueued. */
static inline quern_status quern_enqueue(quern_call *call, const quern_step *dispatch,
                                         quern_kernel *kernel, const size_t *global) {
    const quern_function *function = kernel->function;
    quern_host *host = call->host;
    quern_launch launch = {call->stage->text, call->stage->location.position, call->variant->text,
                           function->name, NULL};
    cl_int code = CL_SUCCESS;
    for (int i = 0; i < dispatch->children.count && code == CL_SUCCESS; i++) {
        const quern_step *step = &call->entry->steps[dispatch->children.first + i];
        quern_held *held = &kernel->arguments[i];
        quern_bytes argument = {0, NULL, 0, 0};
        QUERN_TRY(quern_give_argument(call, step, &held->buffer, &argument));
        if (held->has_number && held->number == argument.wide) continue;
        code = clSetKernelArg(kernel->handle, (cl_uint)i, argument.size, argument.start);
        held->has_number = code == CL_SUCCESS && quern_is_number(step);
        held->number = argument.wide;
    }
    if (code == CL_SUCCESS) {
        code = clEnqueueNDRangeKernel(host->queue, kernel->handle, (cl_uint)dispatch->formulas.count,
                                      NULL, global, function->local[0] ? function->local : NULL, 0,
                                      NULL, host->observer ? &launch.event : NULL);
    }
    if (code != CL_SUCCESS) {
        return QUERN_FAIL(host, QUERN_DRIVER_ERROR,
                          "the device could not launch the kernel `%s`: OpenCL error %d",
                          function->name, (int)code);
    }
    call->is_committed = call->is_committed || function->has_effects;
    if (host->observer) {
        host->observer(host->observer_data, &launch);
        clReleaseEvent(launch.event);
    }
    return QUERN_OK;
}

/* Goes on to the function's next route for as long as the driver refuses it. */
static inline quern_status quern_insist(quern_call *call, const quern_step *step,
                                        quern_kernel *kernel, const size_t *global) {
    quern_host *host = call->host;
    char failure[sizeof host->message];
    quern_status status;
    while ((status = quern_enqueue(call, step, kernel, global)) == QUERN_DRIVER_ERROR) {
        memcpy(failure, host->message, sizeof failure);
        if (quern_retry(host, call->entry, kernel, quern_group_size(kernel->function)) != QUERN_OK) {
            return QUERN_FAIL(host, status, "%s", failure);
        }
    }
    return status;
}

static inline quern_status quern_dispatch(quern_call *call, const quern_step *step,
                                          quern_pass pass) {
    const int fills = call->entry->functions[step->subject].fills;
    quern_kernel *kernel = &call->loaded->kernels[step->subject];
    size_t global[3] = {1, 1, 1};
    if (fills >= 0 && call->operands[fills].is_filled) return QUERN_OK;
    for (int i = 0; i < step->formulas.count; i++) {
        int64_t size;
        QUERN_TRY(quern_demand(call, quern_listed(call, step->formulas, i), 64, "in %s, ",
                               "a launch size", &size));
        global[i] = size > 0 ? (size_t)size : 0;
    }
    if (!global[0] || !global[1] || !global[2]) return QUERN_OK;
    if (pass == QUERN_LAUNCH) return quern_insist(call, step, kernel, global);
    QUERN_TRY(quern_admit(call, step, &kernel));
    return quern_check_arguments(call, step->children, pass);
}

#endif /* QUERN_DISPATCH_H */
