/* The geometry of views: packing, reach, and whether two share an element. */

#ifndef QUERN_VIEWS_H
#define QUERN_VIEWS_H

#include "formula.h"

static inline quern_tensor quern_unallocated(void) {
    quern_tensor tensor;
    memset(&tensor, 0, sizeof tensor);
    return tensor;
}

static inline bool quern_is_empty(const quern_tensor *tensor) {
    for (int axis = 0; axis < tensor->rank; axis++) {
        if (tensor->shape[axis] == 0) return true;
    }
    return false;
}

/* Gives packed strides to every axis, or only to those that are never stepped along. The result
 * is the number of scalars with each empty axis counted as 1, or -1 if that overflows. */
static inline int64_t quern_pack(quern_tensor *tensor, int64_t lanes, bool every_axis) {
    int64_t scalars = lanes;
    for (int axis = tensor->rank - 1; axis >= 0; axis--) {
        const int64_t extent = tensor->shape[axis];
        if (every_axis || extent == 1) tensor->strides[axis] = scalars;
        if (extent > 1 && !quern_multiply(scalars, extent, &scalars)) return -1;
    }
    return scalars;
}

static inline quern_tensor quern_packed(cl_mem buffer, quern_scalar scalar, int rank,
                                        const int64_t *shape) {
    quern_tensor tensor = quern_unallocated();
    tensor.buffer = buffer;
    tensor.scalar = scalar;
    tensor.rank = rank;
    /* A call refuses any other rank. */
    if (rank > 0 && rank <= QUERN_MAX_AXES) {
        memcpy(tensor.shape, shape, (size_t)rank * sizeof *shape);
        quern_pack(&tensor, 1, true);
    }
    return tensor;
}

static inline quern_tensor quern_packed_structs(cl_mem buffer, size_t size, int rank,
                                                const int64_t *shape) {
    int64_t with_bytes[QUERN_MAX_AXES] = {0};
    if (rank >= 0 && rank < QUERN_MAX_AXES) {
        for (int axis = 0; axis < rank; axis++) with_bytes[axis] = shape[axis];
        with_bytes[rank] = (int64_t)size;
    }
    return quern_packed(buffer, QUERN_U8, rank < 0 ? rank : rank + 1, with_bytes);
}

static inline bool quern_is_same_view(const quern_tensor *a, const quern_tensor *b) {
    if (a->buffer != b->buffer || a->scalar != b->scalar || a->rank != b->rank) return false;
    for (int axis = 0; axis < a->rank; axis++) {
        if (a->shape[axis] != b->shape[axis]) return false;
        if (a->shape[axis] > 1 && a->strides[axis] != b->strides[axis]) return false;
    }
    return a->offset == b->offset;
}

static inline quern_status quern_permute(quern_host *host, quern_tensor *tensor, const char *from,
                                         const char *to) {
    quern_tensor permuted = *tensor;
    const size_t rank = strlen(from);
    if (tensor->rank > QUERN_MAX_AXES || (int)rank > tensor->rank) {
        return QUERN_FAIL(host, QUERN_BAD_ARGUMENT, "the tensor has %d axes, but layout %s has %d",
                          tensor->rank, from, (int)rank);
    }
    for (size_t axis = 0; axis < rank || to[axis]; axis++) {
        const char *role = strchr(from, to[axis]);
        if (!role || !*role || strchr(to + axis + 1, *role)) {
            return QUERN_FAIL(host, QUERN_BAD_ARGUMENT,
                              "layout %s does not have the same letters as %s", from, to);
        }
        permuted.shape[axis] = tensor->shape[role - from];
        permuted.strides[axis] = tensor->strides[role - from];
    }
    *tensor = permuted;
    return QUERN_OK;
}

/* The first byte of a view that is not empty, and the byte after its last. False on overflow. */
static inline bool quern_reach(const quern_tensor *tensor, int64_t *low, int64_t *high) {
    const int64_t size = quern_scalar_size(tensor->scalar);
    *low = *high = tensor->offset;
    for (int axis = 0; axis < tensor->rank; axis++) {
        int64_t span = 0, *end = tensor->strides[axis] < 0 ? low : high;
        if (!quern_multiply(tensor->strides[axis], tensor->shape[axis] - 1, &span)) return false;
        if (!quern_add(*end, span, end)) return false;
    }
    return quern_add(*high, 1, high) && quern_multiply(*low, size, low) &&
           quern_multiply(*high, size, high);
}

/* Two views meet when a linear equation in their indices has a solution within the extents. That
 * is hard in general, but strides that come from slicing leave a search few choices. The views lie
 * within their buffers, so no sum overflows. */
typedef enum quern_overlap { QUERN_APART, QUERN_SHARED, QUERN_TANGLED } quern_overlap;

/* Terms `step * x`, each for any x from 0 to `most`, with the longest step first. */
typedef struct quern_sum {
    int count;
    int64_t step[2 * QUERN_MAX_AXES + 2], most[2 * QUERN_MAX_AXES + 2];
    int patience;
} quern_sum;

static inline quern_sum quern_empty_sum(void) {
    quern_sum sum;
    memset(&sum, 0, sizeof sum);
    sum.patience = 1 << 20;
    return sum;
}

static inline void quern_add_term(quern_sum *sum, int64_t step, int64_t most) {
    int at = 0;
    if (step == 0 || most == 0) return;
    while (at < sum->count && sum->step[at] > step) at++;
    if (at == sum->count || sum->step[at] != step) {
        for (int later = sum->count++; later > at; later--) {
            sum->step[later] = sum->step[later - 1];
            sum->most[later] = sum->most[later - 1];
        }
        sum->step[at] = step;
        sum->most[at] = 0;
    }
    sum->most[at] += most;
}

static inline int64_t quern_gcd(int64_t a, int64_t b) { return b ? quern_gcd(b, a % b) : a; }

/* Whether the terms from `first` on can add up to `total`. */
static inline quern_overlap quern_search(quern_sum *sum, int first, int64_t total) {
    int64_t factor, most_of_rest = 0, x;
    if (first == sum->count || total < 0) return total == 0 ? QUERN_SHARED : QUERN_APART;
    factor = sum->step[first];
    for (int term = first + 1; term < sum->count; term++) {
        factor = quern_gcd(factor, sum->step[term]);
        most_of_rest += sum->step[term] * sum->most[term];
    }
    if (total % factor != 0) return QUERN_APART;
    x = total > most_of_rest ? (total - most_of_rest - 1) / sum->step[first] + 1 : 0;
    for (; x <= sum->most[first] && x <= total / sum->step[first]; x++) {
        quern_overlap rest;
        if (sum->patience-- == 0) return QUERN_TANGLED;
        rest = quern_search(sum, first + 1, total - sum->step[first] * x);
        if (rest != QUERN_APART) return rest;
    }
    return QUERN_APART;
}

static inline int64_t quern_step_along(const quern_tensor *tensor, int axis) {
    return tensor->shape[axis] > 1 ? (int64_t)llabs(tensor->strides[axis]) : 0;
}

static inline quern_overlap quern_meets_itself(const quern_tensor *tensor) {
    /* Two indices first differ on some axis, by 1 or more; on later axes they differ either way. */
    for (int axis = 0; axis < tensor->rank; axis++) {
        quern_sum sum = quern_empty_sum();
        quern_overlap overlap;
        int64_t centre = 0;
        if (tensor->shape[axis] == 1) continue;
        quern_add_term(&sum, quern_step_along(tensor, axis), tensor->shape[axis] - 2);
        for (int later = axis + 1; later < tensor->rank; later++) {
            quern_add_term(&sum, quern_step_along(tensor, later), 2 * (tensor->shape[later] - 1));
            centre += quern_step_along(tensor, later) * (tensor->shape[later] - 1);
        }
        overlap = quern_search(&sum, 0, centre - quern_step_along(tensor, axis));
        if (overlap != QUERN_APART) return overlap;
    }
    return QUERN_APART;
}

static inline quern_overlap quern_meet(const quern_tensor *a, const quern_tensor *b) {
    const quern_tensor *const views[2] = {a, b};
    cl_mem allocations[2] = {NULL, NULL};
    size_t starts[2] = {0, 0};
    int64_t low[2], high[2], unit = 0;
    quern_sum sum = quern_empty_sum();
    for (int i = 0; i < 2; i++) {
        /* A sub-buffer lies within its parent. */
        clGetMemObjectInfo(views[i]->buffer, CL_MEM_ASSOCIATED_MEMOBJECT, sizeof(cl_mem),
                           &allocations[i], NULL);
        clGetMemObjectInfo(views[i]->buffer, CL_MEM_OFFSET, sizeof(size_t), &starts[i], NULL);
        if (!allocations[i]) allocations[i] = views[i]->buffer;
        unit = quern_gcd(quern_gcd(quern_scalar_size(views[i]->scalar), unit), (int64_t)starts[i]);
    }
    if (allocations[0] != allocations[1]) return QUERN_APART;
    for (int i = 0; i < 2; i++) {
        const int64_t size = quern_scalar_size(views[i]->scalar) / unit;
        quern_reach(views[i], &low[i], &high[i]);
        quern_add_term(&sum, 1, size - 1);
        for (int axis = 0; axis < views[i]->rank; axis++) {
            quern_add_term(&sum, quern_step_along(views[i], axis) * size,
                           views[i]->shape[axis] - 1);
        }
    }
    /* Walk up from the first view's lowest unit, and down from the second's highest. */
    return quern_search(&sum, 0,
                        ((int64_t)starts[1] + high[1] - (int64_t)starts[0] - low[0]) / unit - 1);
}

#endif /* QUERN_VIEWS_H */
