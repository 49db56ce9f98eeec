/* Checking the arguments together: names first, then requirements, then every other extent. */

#ifndef QUERN_BIND_H
#define QUERN_BIND_H

#include "accept.h"

static inline quern_status quern_check_extent(quern_call *call, int position, int axis) {
    const quern_declaration *parameter = &call->entry->declarations[position];
    const quern_formula *formula = quern_listed(call, parameter->extents, axis);
    const int64_t found = call->operands[position].elements.shape[axis];
    quern_status status;
    int64_t wanted;
    QUERN_TRY(quern_extent(call, parameter->name, formula, &wanted));
    if (wanted == found) return QUERN_OK;
    status = QUERN_REFUSE(call, "axis %d of `%s: %s` should have extent %" PRId64, axis,
                          parameter->name, parameter->type, wanted);
    if (formula->op != QUERN_CONSTANT) {
        quern_say(call->host, " (%s", formula->text);
        if (formula->op != QUERN_NAME) {
            quern_explain(call, formula);
        } else if (call->names[formula->left].origin) {
            quern_say(call->host, ", from `%s`", call->names[formula->left].origin);
        }
        quern_say(call->host, ")");
    }
    quern_say(call->host, ", found %" PRId64, found);
    return status;
}

/* Gives each name that stands alone as an extent of an argument its value. */
static inline quern_status quern_learn_names(quern_call *call, int position) {
    const quern_declaration *parameter = &call->entry->declarations[position];
    for (int axis = 0; axis < parameter->extents.count; axis++) {
        const quern_formula *formula = quern_listed(call, parameter->extents, axis);
        quern_name *name = formula->op == QUERN_NAME ? &call->names[formula->left] : NULL;
        if (!name) continue;
        if (name->is_known) {
            QUERN_TRY(quern_check_extent(call, position, axis));
        } else {
            name->is_known = true;
            name->value = call->operands[position].elements.shape[axis];
            name->origin = parameter->name;
        }
    }
    return QUERN_OK;
}

/* The names in a formula that have no value yet, with repeats. */
typedef struct quern_unknowns {
    int count;
    const quern_formula *first;
    /* Whether only sums and products stand above them. */
    bool are_linear;
} quern_unknowns;

static inline quern_unknowns quern_unknowns_in(const quern_call *call,
                                               const quern_formula *formula) {
    quern_unknowns all = {0, NULL, true};
    if (formula->op == QUERN_NAME && !call->names[formula->left].is_known) {
        all.count = 1;
        all.first = formula;
    } else if (formula->op >= QUERN_ADD) {
        const quern_unknowns left = quern_unknowns_in(call, &call->entry->formulas[formula->left]);
        const quern_unknowns right = quern_unknowns_in(call, &call->entry->formulas[formula->right]);
        all.count = left.count + right.count;
        all.first = left.first ? left.first : right.first;
        all.are_linear =
            left.are_linear && right.are_linear && (all.count == 0 || formula->op <= QUERN_MUL);
    }
    return all;
}

/* Gives a value to one name, if it is the only unknown in an extent that is linear in it. Where none
 * would fit, the extent's own check says so. */
static inline bool quern_solve(quern_call *call, int position, int axis) {
    const quern_declaration *parameter = &call->entry->declarations[position];
    const quern_formula *formula = quern_listed(call, parameter->extents, axis);
    const quern_unknowns unknowns = quern_unknowns_in(call, formula);
    const int64_t extent = call->operands[position].elements.shape[axis];
    quern_outcome at[2];
    quern_name *name;
    int64_t rest, slope;
    if (unknowns.count != 1 || !unknowns.are_linear) return false;
    name = &call->names[unknowns.first->left];
    name->is_known = true;
    for (int guess = 0; guess < 2; guess++) {
        name->value = guess;
        at[guess] = quern_evaluate(call, formula, 64);
    }
    name->is_known = !at[0].problem && !at[1].problem &&
                     quern_apply(QUERN_SUB, extent, at[0].value, &rest) &&
                     quern_apply(QUERN_SUB, at[1].value, at[0].value, &slope);
    if (!name->is_known) return false;
    name->value = slope != 0 && rest / slope > 0 ? rest / slope : 0;
    name->origin = parameter->name;
    return true;
}

static inline bool quern_solve_any(quern_call *call) {
    for (int position = 0; position < call->entry->parameter_count; position++) {
        if (!call->operands[position].is_given) continue;
        for (int axis = 0; axis < call->entry->declarations[position].extents.count; axis++) {
            if (quern_solve(call, position, axis)) return true;
        }
    }
    return false;
}

/* Refuses an output that was left out although only its own shape could give some name. */
static inline quern_status quern_expect_known(quern_call *call, int position) {
    const quern_declaration *parameter = &call->entry->declarations[position];
    for (int axis = 0; axis < parameter->extents.count; axis++) {
        const quern_formula *formula = quern_listed(call, parameter->extents, axis);
        const quern_formula *unknown = quern_unknowns_in(call, formula).first;
        if (!unknown) continue;
        return QUERN_REFUSE(
            call, "the shape of `%s: %s` must be given, since no other argument has the extent %s",
            parameter->name, parameter->type, unknown->text);
    }
    return QUERN_OK;
}

static inline quern_status quern_check_requirement(quern_call *call, const quern_step *step) {
    const quern_formula *condition = quern_listed(call, step->formulas, 0);
    int64_t holds;
    quern_status status = quern_demand(call, condition, 64, "`require %s`: ", step->text, &holds);
    if (status == QUERN_OK && !holds) {
        status = QUERN_REFUSE(call, "`require %s` does not hold", step->text);
        quern_explain(call, condition);
    }
    return quern_at(call->host, status, step->location);
}

/* Describes a new, packed tensor or image whose extents are in `operand->elements`. */
static inline quern_status quern_describe(quern_call *call, const quern_declaration *declaration,
                                          quern_operand *operand) {
    quern_tensor *whole = &operand->whole;
    int64_t scalars, bytes = 0;
    whole->rank = operand->elements.rank;
    memcpy(whole->shape, operand->elements.shape, sizeof whole->shape);
    whole->offset = 0;
    whole->scalar = declaration->scalar;
    if (quern_has_lanes(declaration) && whole->rank == QUERN_MAX_AXES) {
        return QUERN_REFUSE(call, "`%s` would have over %d axes", declaration->name, whole->rank);
    }
    if (quern_has_lanes(declaration)) whole->shape[whole->rank++] = declaration->lanes;
    scalars = quern_pack(whole, 1, true);
    if (!quern_is_empty(whole) &&
        (scalars < 0 || !quern_multiply(scalars, quern_scalar_size(whole->scalar), &bytes) ||
         (int64_t)(size_t)bytes != bytes)) {
        return QUERN_REFUSE(call, "`%s` is too large to address", declaration->name);
    }
    operand->bytes = (size_t)bytes;
    quern_take_lanes_off(operand, declaration);
    return QUERN_OK;
}

static inline quern_status quern_describe_by(quern_call *call, int position, quern_rows extents) {
    const quern_declaration *declaration = &call->entry->declarations[position];
    quern_operand *operand = &call->operands[position];
    operand->elements.rank = extents.count;
    for (int axis = 0; axis < extents.count; axis++) {
        QUERN_TRY(quern_extent(call, declaration->name, quern_listed(call, extents, axis),
                               &operand->elements.shape[axis]));
    }
    return quern_describe(call, declaration, operand);
}

static inline bool quern_is_element(const quern_call *call, int position) {
    return call->entry->declarations[position].kind == QUERN_ELEMENT;
}

/* Whether every tensor of a map steps from `inner`, grown to `extent`, evenly on to `outer`. */
static inline bool quern_continues(const quern_call *call, int inner, int64_t extent, int outer) {
    for (int position = 0; position < call->entry->parameter_count; position++) {
        const int64_t *strides = call->operands[position].elements.strides;
        int64_t run = 0;
        if (!quern_is_element(call, position)) continue;
        if (!quern_multiply(strides[inner], extent, &run) || run != strides[outer]) return false;
    }
    return true;
}

/* Presents a map's shape as exactly QUERN_MAP_RANK axes, as few of them as possible above 1. */
static inline quern_status quern_fold(quern_call *call, quern_tensor shape) {
    /* Innermost first: each folded axis's extent, and the axis whose stride serves for it. */
    int64_t extents[QUERN_MAX_AXES] = {0};
    int sources[QUERN_MAX_AXES] = {0};
    const bool is_empty = quern_is_empty(&shape);
    int count = is_empty;
    for (int axis = shape.rank - 1; axis >= 0 && !is_empty; axis--) {
        const int64_t extent = shape.shape[axis];
        if (count >= call->entry->coordinates && extent == 1) continue;
        if (count > call->entry->coordinates && extents[count - 1] * extent <= INT32_MAX &&
            quern_continues(call, sources[count - 1], extents[count - 1], axis)) {
            extents[count - 1] *= extent;
        } else {
            extents[count] = extent;
            sources[count++] = axis;
        }
    }
    if (count > QUERN_MAP_RANK) {
        return QUERN_REFUSE(call,
                            "a map can step along %d axes, but the strides of its tensors "
                            "leave %d apart; pack them first",
                            QUERN_MAP_RANK, count);
    }
    for (int dimension = 0; dimension < QUERN_MAP_RANK; dimension++) {
        call->names[dimension].is_known = true;
        call->names[dimension].value = dimension < count ? extents[dimension] : 1;
    }
    for (int position = 0; position < call->entry->parameter_count; position++) {
        quern_tensor *elements = &call->operands[position].elements;
        const quern_tensor unfolded = *elements;
        if (!quern_is_element(call, position)) continue;
        elements->rank = QUERN_MAP_RANK;
        for (int dimension = 0; dimension < QUERN_MAP_RANK; dimension++) {
            elements->shape[QUERN_MAP_RANK - 1 - dimension] = call->names[dimension].value;
            elements->strides[QUERN_MAP_RANK - 1 - dimension] =
                unfolded.strides[sources[dimension]];
        }
        quern_normalise(elements, call->entry->declarations[position].lanes);
    }
    return QUERN_OK;
}

static inline quern_status quern_bind_map(quern_call *call) {
    const quern_tensor *shape = NULL;
    const char *first = NULL;
    for (int position = 0; position < call->entry->parameter_count; position++) {
        const quern_declaration *parameter = &call->entry->declarations[position];
        quern_operand *operand = &call->operands[position];
        if (!quern_is_element(call, position)) continue;
        if (!shape && !operand->is_given) break;
        if (!shape) {
            shape = &operand->elements;
            first = parameter->name;
        } else if (!operand->is_given) {
            operand->elements = *shape;
            QUERN_TRY(quern_describe(call, parameter, operand));
        } else if (operand->elements.rank != shape->rank ||
                   memcmp(operand->elements.shape, shape->shape,
                          (size_t)shape->rank * sizeof(int64_t))) {
            const quern_status status =
                QUERN_REFUSE(call, "a map's tensors share one shape, but `%s` is ", first);
            quern_say_shape(call->host, shape);
            quern_say(call->host, " and `%s` is ", parameter->name);
            quern_say_shape(call->host, &operand->elements);
            return status;
        }
    }
    if (shape) return quern_fold(call, *shape);
    return QUERN_REFUSE(call, "the shape of `result` must be given, since the map has no inputs");
}

static inline bool quern_has_memory(const quern_operand *operand) {
    return operand->is_given && operand->whole.buffer && !quern_is_empty(&operand->whole);
}

/* Kernels take it that nothing changes their inputs. So those of a map that are the very view that
 * its result is are bound to the snapshot, which starts at the first byte that they reach. */
static inline void quern_find_overwritten(quern_call *call) {
    const int last = call->entry->parameter_count - 1;
    const quern_tensor *result = &call->operands[last].whole;
    int64_t low, high;
    if (!quern_has_memory(&call->operands[last]) || !quern_reach(result, &low, &high)) return;
    for (int position = 0; position < last; position++) {
        quern_operand *input = &call->operands[position];
        const int64_t size = quern_scalar_size(result->scalar);
        if (!quern_is_element(call, position) || !quern_is_same_view(&input->whole, result)) continue;
        input->is_overwritten = true;
        input->whole.buffer = NULL;
        input->elements.offset -= low / size;
        input->address = (uint64_t)(input->elements.offset * size);
    }
}

/* Refuses a written argument that shares an element with itself or with any other. */
static inline quern_status quern_check_overlap(quern_call *call, int position) {
    const quern_declaration *declarations = call->entry->declarations;
    const quern_tensor *written = &call->operands[position].whole;
    const char *name = declarations[position].name;
    const bool is_image = declarations[position].kind == QUERN_IMAGE;
    quern_overlap overlap = is_image ? QUERN_APART : quern_meets_itself(written);
    if (overlap != QUERN_APART) {
        return QUERN_REFUSE(call, "`%s` is written, but %s memory between its own elements", name,
                            overlap == QUERN_SHARED ? "shares" : "may share");
    }
    for (int other = 0; other < call->entry->parameter_count; other++) {
        const quern_tensor *view = &call->operands[other].whole;
        if (other == position || !quern_has_memory(&call->operands[other])) continue;
        if (!is_image && declarations[other].kind != QUERN_IMAGE) {
            overlap = quern_meet(written, view);
        } else if (written->buffer == view->buffer) {
            overlap = QUERN_SHARED;
        }
        if (overlap != QUERN_APART) {
            return QUERN_REFUSE(call, "`%s` is written, but %s an element with `%s`", name,
                                overlap == QUERN_SHARED ? "shares" : "may share",
                                declarations[other].name);
        }
    }
    return QUERN_OK;
}

static inline bool quern_storage_overlaps(quern_storage a, quern_storage b) {
    if (a.address && b.address) {
        return a.address < b.address + b.size && b.address < a.address + a.size;
    }
    return a.root == b.root && a.origin < b.origin + b.size && b.origin < a.origin + a.size;
}

/* A driver may keep a copy of each buffer. So OpenCL leaves it undefined to write one while using
 * another that overlaps it, even if no element is touched through both. */
static inline quern_status quern_check_storage(quern_call *call, int position) {
    const quern_declaration *declarations = call->entry->declarations;
    const cl_mem written = call->operands[position].whole.buffer;
    for (int other = 0; other < call->entry->parameter_count; other++) {
        const cl_mem buffer = call->operands[other].whole.buffer;
        if (!quern_has_memory(&call->operands[other]) || buffer == written) continue;
        if (!quern_storage_overlaps(quern_storage_of(written), quern_storage_of(buffer))) continue;
        return QUERN_REFUSE(
            call, "`%s` is written, but its buffer overlaps that of `%s`; pass views of one buffer",
            declarations[position].name, declarations[other].name);
    }
    return QUERN_OK;
}

static inline bool quern_is_written(const quern_call *call, int position) {
    return (call->entry->declarations[position].flags & (QUERN_OUT | QUERN_INOUT)) &&
           quern_has_memory(&call->operands[position]);
}

/* Whether the call writes some part of the memory that a parameter lies in. */
static inline bool quern_is_beside_output(const quern_call *call, int position) {
    const cl_mem root = quern_storage_of(call->operands[position].whole.buffer).root;
    for (int other = 0; other < call->entry->parameter_count; other++) {
        if (!quern_is_written(call, other)) continue;
        if (quern_storage_of(call->operands[other].whole.buffer).root == root) return true;
    }
    return false;
}

static inline quern_status quern_bind(quern_call *call, const void *const *arguments) {
    const quern_entry *entry = call->entry;
    for (int position = 0; position < entry->parameter_count; position++) {
        QUERN_TRY(quern_accept(call, position, arguments[position]));
    }
    if (entry->coordinates >= 0) quern_find_overwritten(call);
    for (int position = 0; position < entry->parameter_count; position++) {
        if (call->operands[position].is_given) QUERN_TRY(quern_learn_names(call, position));
    }
    while (quern_solve_any(call)) continue;
    for (int position = 0; position < entry->parameter_count; position++) {
        if (!call->operands[position].is_given) QUERN_TRY(quern_expect_known(call, position));
    }
    for (int row = 0; row < entry->requirements.count; row++) {
        QUERN_TRY(quern_check_requirement(call, &entry->steps[entry->requirements.first + row]));
    }
    if (entry->coordinates >= 0) QUERN_TRY(quern_bind_map(call));
    for (int position = 0; position < entry->parameter_count; position++) {
        const quern_rows extents = entry->declarations[position].extents;
        if (call->operands[position].is_given) {
            for (int axis = 0; axis < extents.count; axis++) {
                QUERN_TRY(quern_check_extent(call, position, axis));
            }
        } else if (!quern_is_element(call, position)) {
            QUERN_TRY(quern_describe_by(call, position, extents));
        }
    }
    for (int position = 0; position < entry->parameter_count; position++) {
        if (quern_is_written(call, position)) QUERN_TRY(quern_check_overlap(call, position));
    }
    for (int position = 0; position < entry->parameter_count; position++) {
        if (quern_is_written(call, position)) QUERN_TRY(quern_check_storage(call, position));
    }
    return QUERN_OK;
}

#endif /* QUERN_BIND_H */
