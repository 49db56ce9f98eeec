/* Scratch tensors that are made only from constants, and so are filled once. Nothing is evicted to
 * make room: a model reads its layers in a cycle, so the oldest form is the next to be wanted. */

#ifndef QUERN_KEPT_H
#define QUERN_KEPT_H

#include "bind.h"
#include "memory.h"

static inline void quern_release_form(quern_form *form) {
    quern_release_buffer(&form->buffer);
    free(form);
}

/* Drops the forms that were made from a constant, or with null all of them. */
static inline void quern_forget(quern_host *host, const quern_constant *constant) {
    for (quern_form **link = &host->forms; *link;) {
        quern_form *form = *link;
        bool is_stale = !constant;
        for (int i = 0; i < form->sources; i++) is_stale |= form->key[i] == (intptr_t)constant;
        if (!is_stale) {
            link = &form->next;
            continue;
        }
        *link = form->next;
        host->kept_bytes -= form->buffer.bytes;
        quern_release_form(form);
    }
}

/* Drops all that was made from any memory that a buffer shares. */
static inline void quern_note_change(quern_host *host, cl_mem buffer) {
    quern_storage changed;
    if (!host->forms) return;
    changed = quern_storage_of(buffer);
    for (const quern_constant *constant = host->constants; constant; constant = constant->next) {
        if (quern_storage_overlaps(changed, constant->storage)) quern_forget(host, constant);
    }
}

/* The link to it, which is null if it is not marked. */
static inline quern_constant **quern_find_constant(quern_host *host, cl_mem buffer) {
    quern_constant **link = &host->constants;
    while (*link && (*link)->buffer.memory != buffer) link = &(*link)->next;
    return link;
}

static inline quern_status quern_mark_constant(quern_host *host, cl_mem buffer) {
    quern_constant **link;
    cl_context context = NULL;
    if (!host || !host->queue) return QUERN_BAD_ARGUMENT;
    if (buffer) clGetMemObjectInfo(buffer, CL_MEM_CONTEXT, sizeof context, &context, NULL);
    if (context != host->context) {
        return QUERN_FAIL(host, QUERN_BAD_ARGUMENT, "a constant must be a buffer of this context");
    }
    quern_note_change(host, buffer);
    link = quern_find_constant(host, buffer);
    if (*link) return QUERN_OK;
    *link = (quern_constant *)calloc(1, sizeof **link);
    QUERN_TRY(quern_check_memory(host, *link));
    clRetainMemObject(buffer);
    (*link)->buffer.memory = buffer;
    (*link)->storage = quern_storage_of(buffer);
    return QUERN_OK;
}

static inline void quern_unmark_constant(quern_host *host, cl_mem buffer) {
    quern_constant **link = host ? quern_find_constant(host, buffer) : NULL;
    quern_constant *constant = link ? *link : NULL;
    if (!constant) return;
    quern_forget(host, constant);
    *link = constant->next;
    quern_release_buffer(&constant->buffer);
    free(constant);
}

static inline void quern_set_kept_limit(quern_host *host, cl_ulong bytes) {
    if (!host) return;
    host->kept_limit = bytes;
    if (host->kept_bytes > bytes) quern_forget(host, NULL);
}

static inline cl_ulong quern_kept_bytes(const quern_host *host) {
    return host ? host->kept_bytes : 0;
}

static inline bool quern_has_room(const quern_host *host, size_t bytes) {
    return bytes <= host->kept_limit - host->kept_bytes;
}

/* Finds the parameters that are constants, and have no output in their memory. */
static inline void quern_find_constants(quern_call *call) {
    for (int position = 0; position < call->entry->parameter_count; position++) {
        quern_operand *operand = &call->operands[position];
        if (!quern_has_memory(operand)) continue;
        operand->constant = *quern_find_constant(call->host, operand->whole.buffer);
        if (operand->constant && quern_is_beside_output(call, position)) operand->constant = NULL;
    }
}

/* A form with no memory yet. Null if the tensor is not made from constants, or has no key. */
static inline quern_form *quern_draft(const quern_call *call, const quern_step *keep) {
    const quern_step *from = &call->entry->steps[keep->children.first];
    const int sources = keep->children.count, length = sources + keep->formulas.count;
    quern_form *form;
    for (int i = 0; i < sources; i++) {
        if (!call->operands[from[i].subject].constant) return NULL;
    }
    form = (quern_form *)calloc(1, sizeof *form + (size_t)length * sizeof(int64_t));
    if (!form) return NULL;
    form->name = keep->text;
    form->key = (int64_t *)(form + 1);
    form->sources = sources;
    form->length = length;
    for (int i = 0; i < sources; i++) {
        form->key[i] = (intptr_t)call->operands[from[i].subject].constant;
    }
    for (int i = sources; i < length; i++) {
        const quern_outcome outcome =
            quern_evaluate(call, quern_listed(call, keep->formulas, i - sources), 64);
        form->key[i] = outcome.value;
        if (!outcome.problem) continue;
        free(form);
        return NULL;
    }
    form->hash = quern_hash(QUERN_HASH, form->key, (size_t)length * sizeof(int64_t));
    return form;
}

static inline quern_form *quern_find_form(const quern_host *host, const quern_form *like) {
    quern_form *form = host->forms;
    while (form && (form->hash != like->hash || strcmp(form->name, like->name) ||
                    memcmp(form->key, like->key, (size_t)like->length * sizeof(int64_t)))) {
        form = form->next;
    }
    return form;
}

static inline void quern_drop_form(quern_operand *scratch) {
    if (scratch->form && !scratch->is_filled) quern_release_form(scratch->form);
    scratch->form = NULL;
    scratch->is_filled = false;
}

/* Gives the tensor that a step allocates a form, if it is to be kept. `*suits` becomes false if not,
 * and its variant cannot do without. */
static inline quern_status quern_consider(quern_call *call, const quern_step *step, bool *suits) {
    quern_operand *scratch = &call->operands[step->subject];
    const quern_step *keep = &call->entry->steps[step->children.first];
    quern_form *filled;
    if (step->children.count == 0) return QUERN_OK;
    quern_drop_form(scratch);
    scratch->form = quern_draft(call, keep);
    filled = scratch->form ? quern_find_form(call->host, scratch->form) : NULL;
    if (filled) {
        quern_drop_form(scratch);
        scratch->form = filled;
        scratch->is_filled = true;
    } else if (scratch->form) {
        QUERN_TRY(quern_describe_by(call, step->subject, step->formulas));
        if (!quern_has_room(call->host, scratch->bytes)) quern_drop_form(scratch);
    }
    if (!scratch->form && !quern_all_hold(call, keep[1].formulas)) *suits = false;
    return QUERN_OK;
}

/* Another form of the same call may have taken the room, and then this one is not kept. */
static inline void quern_complete(quern_host *host, quern_operand *scratch) {
    quern_form *form = scratch->form;
    if (!form || scratch->is_filled || !quern_has_room(host, form->buffer.bytes)) return;
    scratch->is_filled = true;
    host->kept_bytes += form->buffer.bytes;
    form->next = host->forms;
    host->forms = form;
}

#endif /* QUERN_KEPT_H */
