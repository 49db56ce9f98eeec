/* Walking an entry point's steps. The rehearsal cannot read flags, so it takes both arms of a branch
 * on one. From then on it starts no second turn of a loop. */

#ifndef QUERN_STEPS_H
#define QUERN_STEPS_H

#include "dispatch.h"

static inline quern_status quern_walk(quern_call *call, quern_rows steps, quern_pass pass);

/* The rehearsal provided only for the variants and the turns that it met. */
static inline quern_status quern_allocate(quern_call *call, const quern_step *step,
                                          quern_pass pass) {
    quern_operand *scratch = &call->operands[step->subject];
    QUERN_TRY(quern_describe_by(call, step->subject, step->formulas));
    if (!scratch->form && scratch->bytes > scratch->most_bytes) scratch->most_bytes = scratch->bytes;
    if (pass == QUERN_REHEARSE) return QUERN_OK;
    if (scratch->form) return quern_grow(call->host, &scratch->form->buffer, scratch->bytes);
    return quern_grow_scratch(call->host, scratch->buffer, scratch->bytes);
}

static inline quern_status quern_consider_variant(quern_call *call, const quern_step *variant,
                                                  bool *suits) {
    const quern_step *steps = &call->entry->steps[variant->children.first];
    *suits = quern_all_hold(call, variant->formulas);
    for (int i = 0; *suits && i < variant->children.count && steps[i].action == QUERN_ALLOCATE; i++) {
        QUERN_TRY(quern_consider(call, &steps[i], suits));
    }
    return QUERN_OK;
}

static inline quern_status quern_variant(quern_call *call, const quern_step *variant,
                                         quern_pass pass) {
    const quern_step *steps = &call->entry->steps[variant->children.first];
    const quern_pass first = pass == QUERN_LAUNCH ? QUERN_ADMIT : pass;
    call->variant = variant;
    call->is_committed = false;
    for (int i = 0; i < variant->children.count; i++) {
        if (steps[i].action == QUERN_ALLOCATE) QUERN_TRY(quern_allocate(call, &steps[i], first));
        if (steps[i].action == QUERN_DISPATCH) QUERN_TRY(quern_dispatch(call, &steps[i], first));
    }
    for (int i = 0; pass == QUERN_LAUNCH && i < variant->children.count; i++) {
        if (steps[i].action == QUERN_DISPATCH) QUERN_TRY(quern_dispatch(call, &steps[i], pass));
        if (steps[i].action != QUERN_COMPLETE) continue;
        quern_complete(call->host, &call->operands[steps[i].subject]);
    }
    return QUERN_OK;
}

/* Runs the first variant whose conditions hold, that the device can run, and that the driver does
 * not fail on. The last variant has no conditions. */
static inline quern_status quern_stage(quern_call *call, const quern_step *stage, quern_pass pass) {
    quern_host *host = call->host;
    /* A driver's failure says more than the refusals of the variants after it. */
    char failure[sizeof host->message];
    quern_status status = QUERN_UNSUPPORTED;
    failure[0] = '\0';
    call->stage = stage;
    for (int i = 0; i < stage->formulas.count; i++) {
        int64_t size;
        QUERN_TRY(quern_demand(call, quern_listed(call, stage->formulas, i), 32, "in %s, ",
                               "a stage's size", &size));
    }
    for (int i = 0; i < stage->children.count; i++) {
        const quern_step *variant = &call->entry->steps[stage->children.first + i];
        bool suits;
        QUERN_TRY(quern_consider_variant(call, variant, &suits));
        if (!suits) continue;
        if (status == QUERN_DRIVER_ERROR) {
            quern_fall_back(host, failure, "the variant", variant->text);
        }
        status = quern_variant(call, variant, pass);
        if (status == QUERN_OK || status == QUERN_BAD_ARGUMENT || call->is_committed) return status;
        if (status == QUERN_DRIVER_ERROR) memcpy(failure, host->message, sizeof failure);
    }
    return *failure ? QUERN_FAIL(host, QUERN_DRIVER_ERROR, "%s", failure) : status;
}

/* Waits, and reads the first flags of an operand. A fault could leave one set for ever, so it ends
 * the call. */
static inline quern_status quern_read_flags(quern_call *call, int operand, int count, cl_int *flags) {
    quern_host *host = call->host;
    if (call->can_fault) {
        const cl_mem record = host->records[host->records_in_use - 1].memory;
        QUERN_TRY(quern_read_words(host, record, CL_FALSE, 1, &host->fault_site));
    }
    QUERN_TRY(quern_read_words(host, quern_buffer_of(call, operand)->memory, CL_TRUE, count, flags));
    if (call->can_fault && host->fault_site) call->leaving = INT_MAX;
    return QUERN_OK;
}

static inline void quern_set_unread(quern_call *call, const int *way_out, int count) {
    call->names[way_out[QUERN_EXIT_LENGTH]].is_known = true;
    call->names[way_out[QUERN_EXIT_LENGTH]].value = call->unread = count;
}

/* Reads the log. If the loop was left, no launch since has done anything, so only the swaps need
 * undoing, and any failure since, which `status` gives, did not happen. */
static inline quern_status quern_catch_up(quern_call *call, const int *way_out, quern_status status) {
    const int count = call->unread, operands = call->entry->operand_count;
    cl_int flags[QUERN_LOG_CAPACITY];
    if (count == 0) return status;
    quern_set_unread(call, way_out, 0);
    QUERN_TRY(quern_read_flags(call, way_out[QUERN_EXIT_LOG], count, flags));
    if (call->leaving == INT_MAX) return QUERN_OK;
    for (int turn = 0; turn < count; turn++) {
        if ((flags[turn] != 0) != way_out[QUERN_EXIT_WHEN]) continue;
        for (int i = 0; i < operands; i++) call->operands[i].buffer = call->history[turn * operands + i];
        call->leaving = way_out[QUERN_EXIT_LOOPS];
        return QUERN_OK;
    }
    return status;
}

/* Copies a flag to the log, and goes on as if it said to stay in the loop. */
static inline quern_status quern_log(quern_call *call, const quern_step *step, quern_pass pass) {
    const int *way_out = &call->entry->lists[step->formulas.first];
    const int operands = call->entry->operand_count;
    cl_int code;
    if (pass == QUERN_REHEARSE) {
        call->guesses++;
        QUERN_TRY(quern_walk(call, step->children, pass));
        call->leaving = call->leaving > 0;
        return QUERN_OK;
    }
    if (!call->history) {
        call->history = (int *)malloc((size_t)operands * QUERN_LOG_CAPACITY * sizeof(int));
        QUERN_TRY(quern_check_memory(call->host, call->history));
    }
    code = clEnqueueCopyBuffer(call->host->queue, quern_buffer_of(call, step->subject)->memory,
                               quern_buffer_of(call, way_out[QUERN_EXIT_LOG])->memory, 0,
                               (size_t)call->unread * sizeof(cl_int), sizeof(cl_int), 0, NULL, NULL);
    QUERN_TRY(quern_check(call->host, code, "copying a flag"));
    for (int i = 0; i < operands; i++) {
        call->history[call->unread * operands + i] = call->operands[i].buffer;
    }
    quern_set_unread(call, way_out, call->unread + 1);
    /* An observer must see only launches that do something. */
    if (call->host->observer) QUERN_TRY(quern_catch_up(call, way_out, QUERN_OK));
    return quern_walk(call, step->children, pass);
}

/* What follows a guess, other than the `earlier` ones, may never run. So a size that is wrong there
 * is no error yet. */
static inline quern_status quern_perhaps(quern_call *call, quern_rows steps, quern_pass pass,
                                         int earlier) {
    const quern_status status = quern_walk(call, steps, pass);
    return call->guesses > earlier && status == QUERN_BAD_ARGUMENT ? QUERN_OK : status;
}

/* The turns of either kind of loop. `variable` is null if it has none. */
static inline quern_status quern_turns(quern_call *call, quern_rows steps, quern_pass pass,
                                       quern_name *variable, int64_t start, int64_t end) {
    const int *way_out = NULL;
    for (int row = steps.first; row < steps.first + steps.count; row++) {
        const quern_step *step = &call->entry->steps[row];
        if (step->action == QUERN_LOG) way_out = &call->entry->lists[step->formulas.first];
    }
    if (way_out) quern_set_unread(call, way_out, 0);
    for (int64_t value = start; value < end && !call->leaving; value++) {
        quern_status status;
        if (variable) variable->value = value;
        status = quern_perhaps(call, steps, pass, call->guesses);
        /* Each wait covers as many turns as went before it, so few are enqueued in vain. */
        if (way_out && (status != QUERN_OK || call->leaving || value + 1 == end ||
                        2 * call->unread > value + 1 - start || call->unread == QUERN_LOG_CAPACITY)) {
            status = quern_catch_up(call, way_out, status);
        }
        QUERN_TRY(status);
        /* If nothing turned on the variable, the other turns would be rehearsed alike. */
        if (pass == QUERN_REHEARSE && (call->guesses || !variable || !variable->is_consulted)) break;
    }
    if (call->leaving && call->leaving != INT_MAX) call->leaving--;
    return QUERN_OK;
}

static inline quern_status quern_repeat(quern_call *call, const quern_step *step, quern_pass pass) {
    quern_name *variable = &call->names[step->subject];
    quern_name shadowed;
    quern_status status;
    int64_t range[2];
    for (int i = 0; i < 2; i++) {
        QUERN_TRY(quern_demand(call, quern_listed(call, step->formulas, i), 32, "in %s, ",
                               "a stage loop's range", &range[i]));
    }
    shadowed = *variable;
    variable->is_known = true;
    variable->is_consulted = false;
    status = quern_turns(call, step->children, pass, variable, range[0], range[1]);
    *variable = shadowed;
    return status;
}

static inline quern_status quern_rehearse_both(quern_call *call, const quern_step *arms) {
    int leaving;
    call->guesses++;
    QUERN_TRY(quern_perhaps(call, arms[0].children, QUERN_REHEARSE, 0));
    leaving = call->leaving;
    call->leaving = 0;
    QUERN_TRY(quern_perhaps(call, arms[1].children, QUERN_REHEARSE, 0));
    if (leaving < call->leaving) call->leaving = leaving;
    return QUERN_OK;
}

static inline quern_status quern_branch(quern_call *call, const quern_step *step, quern_pass pass) {
    const quern_step *arms = &call->entry->steps[step->children.first];
    cl_int flag = 0;
    if (step->action == QUERN_IF_ALL)
        return quern_walk(call, arms[!quern_all_hold(call, step->formulas)].children, pass);
    if (step->formulas.count > 0) {
        int64_t value;
        QUERN_TRY(quern_demand(call, quern_listed(call, step->formulas, 0), 64, "in %s, ",
                               "a condition", &value));
        return quern_walk(call, arms[!value].children, pass);
    }
    if (pass == QUERN_REHEARSE) return quern_rehearse_both(call, arms);
    QUERN_TRY(quern_read_flags(call, step->subject, 1, &flag));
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
        bool suits = true;
        switch (step->action) {
        case QUERN_ALLOCATE:
            QUERN_TRY(quern_consider(call, step, &suits));
            QUERN_TRY(quern_allocate(call, step, pass));
            break;
        case QUERN_REPEAT: QUERN_TRY(quern_repeat(call, step, pass)); break;
        case QUERN_LOOP:
            QUERN_TRY(quern_turns(call, step->children, pass, NULL, 0, INT64_MAX));
            break;
        case QUERN_BREAK: call->leaving = step->subject; break;
        case QUERN_IF:
        case QUERN_IF_ALL: QUERN_TRY(quern_branch(call, step, pass)); break;
        case QUERN_SWAP: quern_swap(call, step); break;
        case QUERN_LOG: QUERN_TRY(quern_log(call, step, pass)); break;
        default: QUERN_TRY(quern_at(call->host, quern_stage(call, step, pass), step->location));
        }
    }
    return QUERN_OK;
}

#endif /* QUERN_STEPS_H */
