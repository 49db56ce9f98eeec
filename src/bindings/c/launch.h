/* Running an entry point. Its steps are walked twice: first to find every error and the size of
 * each scratch tensor, and only then to launch. The rehearsal cannot read flags, so it takes both
 * arms of a branch on one. From then on it starts no second turn of a loop. */

#ifndef QUERN_LAUNCH_H
#define QUERN_LAUNCH_H

#include "dispatch.h"

static inline quern_status quern_walk(quern_call *call, quern_rows steps, quern_pass pass);

/* A condition that cannot be evaluated does not hold. */
static inline bool quern_all_hold(const quern_call *call, quern_rows conditions) {
    for (int i = 0; i < conditions.count; i++) {
        const quern_outcome outcome = quern_evaluate(call, quern_listed(call, conditions, i), 64);
        if (outcome.problem || !outcome.value) return false;
    }
    return true;
}

/* The rehearsal provided only for the variants and the turns that it met. */
static inline quern_status quern_allocate(quern_call *call, const quern_step *step,
                                          quern_pass pass) {
    const quern_operand *scratch = &call->operands[step->subject];
    QUERN_TRY(quern_describe_by(call, step->subject, step->formulas));
    if (pass == QUERN_REHEARSE) return QUERN_OK;
    return quern_grow_scratch(call->host, scratch->buffer, scratch->bytes);
}

static inline quern_status quern_variant(quern_call *call, quern_rows steps, quern_pass pass) {
    call->is_committed = false;
    QUERN_TRY(quern_walk(call, steps, QUERN_REHEARSE));
    if (pass == QUERN_REHEARSE) return QUERN_OK;
    return quern_walk(call, steps, QUERN_LAUNCH);
}

/* Runs the first variant whose conditions hold, that the device can run, and that the driver does
 * not fail on. The last variant has no conditions. */
static inline quern_status quern_stage(quern_call *call, const quern_step *stage, quern_pass pass) {
    quern_host *host = call->host;
    /* A driver's failure says more than the refusals of the variants after it. */
    char failure[sizeof host->message];
    quern_status status = QUERN_UNSUPPORTED;
    failure[0] = '\0';
    for (int i = 0; i < stage->formulas.count; i++) {
        int64_t size;
        QUERN_TRY(quern_demand(call, quern_listed(call, stage->formulas, i), 32, "in %s, ",
                               "a stage's size", &size));
    }
    for (int i = 0; i < stage->children.count; i++) {
        const quern_step *variant = &call->entry->steps[stage->children.first + i];
        if (!quern_all_hold(call, variant->formulas)) continue;
        if (status == QUERN_DRIVER_ERROR) {
            quern_fall_back(host, failure, "the variant", variant->text);
        }
        status = quern_variant(call, variant->children, pass);
        if (status == QUERN_OK || status == QUERN_BAD_ARGUMENT || call->is_committed) return status;
        if (status == QUERN_DRIVER_ERROR) memcpy(failure, host->message, sizeof failure);
    }
    return *failure ? QUERN_FAIL(host, QUERN_DRIVER_ERROR, "%s", failure) : status;
}

static inline quern_status quern_repeat(quern_call *call, const quern_step *step, quern_pass pass) {
    quern_name *variable = &call->names[step->subject];
    const quern_name shadowed = *variable;
    int64_t range[2];
    for (int i = 0; i < 2; i++) {
        QUERN_TRY(quern_demand(call, quern_listed(call, step->formulas, i), 32, "in %s, ",
                               "a stage loop's range", &range[i]));
    }
    variable->is_known = true;
    for (variable->value = range[0]; variable->value < range[1] && !call->leaving;
         variable->value++) {
        QUERN_TRY(quern_walk(call, step->children, pass));
        if (call->is_guessing) break;
    }
    *variable = shadowed;
    if (call->leaving) call->leaving--;
    return QUERN_OK;
}

static inline quern_status quern_loop(quern_call *call, const quern_step *step, quern_pass pass) {
    do {
        QUERN_TRY(quern_walk(call, step->children, pass));
    } while (pass == QUERN_LAUNCH && !call->leaving);
    if (call->leaving) call->leaving--;
    return QUERN_OK;
}

static inline quern_status quern_rehearse_both(quern_call *call, const quern_step *arms) {
    int leaving;
    call->is_guessing = true;
    QUERN_TRY(quern_walk(call, arms[0].children, QUERN_REHEARSE));
    leaving = call->leaving;
    call->leaving = 0;
    QUERN_TRY(quern_walk(call, arms[1].children, QUERN_REHEARSE));
    if (leaving < call->leaving) call->leaving = leaving;
    return QUERN_OK;
}

static inline quern_status quern_branch(quern_call *call, const quern_step *step, quern_pass pass) {
    const quern_step *arms = &call->entry->steps[step->children.first];
    quern_host *host = call->host;
    cl_int flag = 0;
    if (step->formulas.count > 0) {
        int64_t value;
        QUERN_TRY(quern_demand(call, quern_listed(call, step->formulas, 0), 64, "in %s, ",
                               "a condition", &value));
        return quern_walk(call, arms[!value].children, pass);
    }
    if (pass == QUERN_REHEARSE) return quern_rehearse_both(call, arms);
    if (call->can_fault) {
        const cl_mem record = host->records[host->records_in_use - 1].memory;
        QUERN_TRY(quern_read_word(host, record, CL_FALSE, &host->fault_site));
    }
    QUERN_TRY(quern_read_word(host, host->scratch[call->operands[step->subject].buffer].memory,
                              CL_TRUE, &flag));
    /* A fault could leave the flag set for ever. */
    if (call->can_fault && host->fault_site) call->leaving = INT_MAX;
    return quern_walk(call, arms[!flag].children, pass);
}

static inline void quern_swap(quern_call *call, const quern_step *step) {
    quern_operand *first = &call->operands[step->subject];
    quern_operand *second = &call->operands[call->entry->steps[step->children.first].subject];
    const int buffer = first->buffer;
    first->buffer = second->buffer;
    second->buffer = buffer;
}

static inline quern_status quern_walk(quern_call *call, quern_rows steps, quern_pass pass) {
    for (int row = steps.first; row < steps.first + steps.count && !call->leaving; row++) {
        const quern_step *step = &call->entry->steps[row];
        switch (step->action) {
        case QUERN_ALLOCATE: QUERN_TRY(quern_allocate(call, step, pass)); break;
        case QUERN_REPEAT: QUERN_TRY(quern_repeat(call, step, pass)); break;
        case QUERN_LOOP: QUERN_TRY(quern_loop(call, step, pass)); break;
        case QUERN_BREAK: call->leaving = step->subject; break;
        case QUERN_IF: QUERN_TRY(quern_branch(call, step, pass)); break;
        case QUERN_SWAP: quern_swap(call, step); break;
        case QUERN_DISPATCH: QUERN_TRY(quern_dispatch(call, step, pass)); break;
        default: QUERN_TRY(quern_at(call->host, quern_stage(call, step, pass), step->location));
        }
    }
    return QUERN_OK;
}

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
        scratch->buffer = call->entry->declarations[at].buffer;
        QUERN_TRY(quern_grow_scratch(call->host, scratch->buffer, scratch->bytes));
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

static inline quern_status quern_bind_and_launch(quern_call *call, const void *const *arguments) {
    const quern_entry *entry = call->entry;
    const quern_schedule *schedule = quern_schedule_of(call->host, entry);
    QUERN_TRY(quern_check_memory(call->host, call->operands));
    QUERN_TRY(quern_check_memory(call->host, call->names));
    QUERN_TRY(quern_bind(call, arguments));
    QUERN_TRY(quern_check_needs(call->host, entry, schedule->needs));
    QUERN_TRY(quern_walk(call, schedule->steps, QUERN_REHEARSE));
    call->is_guessing = false;
    call->leaving = 0;
    for (int position = 0; position < entry->parameter_count; position++) {
        QUERN_TRY(quern_provide(call, position));
    }
    QUERN_TRY(quern_provide_scratch(call));
    QUERN_TRY(quern_take_snapshot(call));
    return quern_walk(call, schedule->steps, QUERN_LAUNCH);
}

/* `arguments` has one pointer for each parameter, which for an `out` is not really to a constant.
 */
static inline quern_status quern_run(quern_host *host, const quern_entry *entry,
                                     const void *const *arguments) {
    quern_call call = {host, entry, NULL, NULL, false, false, false, 0};
    quern_status status;
    if (!host || !host->queue) return QUERN_BAD_ARGUMENT;
    call.operands =
        (quern_operand *)calloc((size_t)entry->operand_count + 1, sizeof(quern_operand));
    call.names = (quern_name *)calloc((size_t)entry->name_count + 1, sizeof(quern_name));
    status = quern_bind_and_launch(&call, arguments);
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
    return status;
}

#endif /* QUERN_LAUNCH_H */
