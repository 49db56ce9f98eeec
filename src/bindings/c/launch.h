/* Running an entry point. Its steps are walked twice: first to find every error and the size of
 * each scratch tensor, and only then to launch. */

#ifndef QUERN_LAUNCH_H
#define QUERN_LAUNCH_H

#include "steps.h"

static inline quern_status quern_create_image(quern_call *call, const quern_declaration *parameter,
                                              quern_tensor *image) {
    cl_image_format format = {CL_RGBA, CL_FLOAT};
    size_t sizes[3] = {0, 0, 0};
    cl_image_desc description;
    cl_int code;
    if (parameter->scalar == QUERN_I32) format.image_channel_data_type = CL_SIGNED_INT32;
    if (parameter->scalar == QUERN_U32) format.image_channel_data_type = CL_UNSIGNED_INT32;
    /* OpenCL has no empty images, so kernels get a stand-in that the caller never sees. */
    for (int i = 0; i < image->rank; i++) {
        const int64_t extent = image->shape[image->rank - 1 - i];
        sizes[i] = extent > 0 ? (size_t)extent : 1;
    }
    memset(&description, 0, sizeof description);
    description.image_type = parameter->image;
    if (quern_has_layers(parameter->image)) {
        description.image_array_size = sizes[image->rank - 1];
        sizes[image->rank - 1] = 0;
    }
    description.image_width = sizes[0];
    description.image_height = sizes[1];
    description.image_depth = sizes[2];
    image->buffer =
        clCreateImage(call->host->context, CL_MEM_READ_WRITE, &format, &description, NULL, &code);
    return quern_check(call->host, code, "allocating an image");
}

/* OpenCL 2.0 deprecates the only way to make a sampler that every driver has. */
#ifdef __GNUC__
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
#endif
static inline quern_status quern_create_sampler(quern_host *host, quern_operand *operand) {
    const quern_sampler sampler = operand->sampler;
    cl_int code;
    operand->sampler_handle = clCreateSampler(host->context, sampler.normalized, sampler.addressing,
                                              sampler.filter, &code);
    return quern_check(host, code, "creating a sampler");
}
#ifdef __GNUC__
#pragma GCC diagnostic pop
#endif

/* Makes the OpenCL object for a sampler, a struct, or an output that was left out. */
static inline quern_status quern_provide(quern_call *call, int position) {
    const quern_declaration *declaration = &call->entry->declarations[position];
    quern_operand *operand = &call->operands[position];
    if (declaration->kind == QUERN_SAMPLER) return quern_create_sampler(call->host, operand);
    if (operand->contents) {
        return quern_upload(call->host, operand->contents, (size_t)declaration->lanes,
                            &operand->whole.buffer);
    }
    if (operand->is_given) return QUERN_OK;
    if (declaration->kind == QUERN_IMAGE)
        return quern_create_image(call, declaration, &operand->whole);
    return quern_create_buffer(call->host, operand->bytes, &operand->whole.buffer);
}

static inline quern_status quern_provide_scratch(quern_call *call) {
    for (int at = call->entry->parameter_count; at < call->entry->operand_count; at++) {
        quern_operand *scratch = &call->operands[at];
        quern_drop_form(scratch);
        scratch->buffer = call->entry->declarations[at].buffer;
        QUERN_TRY(quern_grow_scratch(call->host, scratch->buffer, scratch->most_bytes));
    }
    return QUERN_OK;
}

/* Copies the inputs that a map's result overwrites, which are all one view. */
static inline quern_status quern_take_snapshot(quern_call *call) {
    const int last = call->entry->parameter_count - 1;
    quern_host *host = call->host;
    bool is_taken = false;
    for (int position = 0; position < last; position++) {
        const quern_tensor *result = &call->operands[last].whole;
        int64_t low = 0, high = 0;
        if (!call->operands[position].is_overwritten) continue;
        if (!is_taken) {
            cl_int code;
            quern_reach(result, &low, &high);
            QUERN_TRY(quern_grow(host, &host->snapshot, (size_t)(high - low)));
            code = clEnqueueCopyBuffer(host->queue, result->buffer, host->snapshot.memory,
                                       (size_t)low, 0, (size_t)(high - low), 0, NULL, NULL);
            QUERN_TRY(quern_check(host, code, "copying a buffer"));
            is_taken = true;
        }
        call->operands[position].whole.buffer = host->snapshot.memory;
    }
    return QUERN_OK;
}

static inline quern_status quern_bind_and_launch(quern_call *call, const void *const *arguments,
                                                 quern_memo *memos) {
    const quern_entry *entry = call->entry;
    QUERN_TRY(quern_check_memory(call->host, call->operands));
    QUERN_TRY(quern_check_memory(call->host, call->names));
    QUERN_TRY(quern_check_memory(call->host, memos));
    QUERN_TRY(quern_bind(call, arguments));
    QUERN_TRY(quern_load(call));
    quern_find_constants(call);
    call->memos = memos;
    QUERN_TRY(quern_walk(call, call->loaded->schedule->steps, QUERN_REHEARSE));
    call->guesses = 0;
    call->leaving = 0;
    for (int position = 0; position < entry->parameter_count; position++) {
        QUERN_TRY(quern_provide(call, position));
    }
    QUERN_TRY(quern_provide_scratch(call));
    if (call->host->is_preparing) return QUERN_OK;
    for (int position = 0; position < entry->parameter_count; position++) {
        if (!quern_is_written(call, position)) continue;
        quern_note_change(call->host, call->operands[position].whole.buffer);
    }
    QUERN_TRY(quern_take_snapshot(call));
    return quern_walk(call, call->loaded->schedule->steps, QUERN_LAUNCH);
}

/* `arguments` has one pointer for each parameter, which for an `out` is not really to a constant.
 */
static inline quern_status quern_run(quern_host *host, const quern_entry *entry,
                                     const void *const *arguments) {
    quern_call call;
    quern_memo *memos;
    quern_status status;
    if (!host || !host->queue) return QUERN_BAD_ARGUMENT;
    memset(&call, 0, sizeof call);
    call.host = host;
    call.entry = entry;
    memos = (quern_memo *)calloc((size_t)entry->formula_count + 1, sizeof(quern_memo));
    call.operands =
        (quern_operand *)calloc((size_t)entry->operand_count + 1, sizeof(quern_operand));
    call.names = (quern_name *)calloc((size_t)entry->name_count + 1, sizeof(quern_name));
    status = quern_bind_and_launch(&call, arguments, memos);
    for (int position = 0; call.operands && position < entry->operand_count; position++) {
        quern_drop_form(&call.operands[position]);
        quern_release_texels(&call.operands[position].shown);
    }
    for (int position = 0; call.operands && position < entry->parameter_count; position++) {
        const quern_operand *operand = &call.operands[position];
        const bool is_image = entry->declarations[position].kind == QUERN_IMAGE;
        void *output = (void *)(uintptr_t)arguments[position];
        if (operand->sampler_handle) clReleaseSampler(operand->sampler_handle);
        if (operand->contents && operand->whole.buffer) clReleaseMemObject(operand->whole.buffer);
        if (operand->is_given || !operand->whole.buffer) continue;
        if (status != QUERN_OK || (is_image && quern_is_empty(&operand->whole))) {
            clReleaseMemObject(operand->whole.buffer);
        } else if (is_image) {
            *(cl_mem *)output = operand->whole.buffer;
        } else {
            *(quern_tensor *)output = operand->whole;
        }
    }
    free(call.operands);
    free(call.names);
    free(call.history);
    free(memos);
    return status;
}

#endif /* QUERN_LAUNCH_H */
