/* All that one argument can get wrong alone. */

#ifndef QUERN_ACCEPT_H
#define QUERN_ACCEPT_H

#include "views.h"

static inline void quern_say_shape(quern_host *host, const quern_tensor *tensor) {
    quern_say(host, "[");
    for (int axis = 0; axis < tensor->rank; axis++) {
        quern_say(host, "%s%" PRId64, axis ? ", " : "", tensor->shape[axis]);
    }
    quern_say(host, "]");
}

static inline quern_status quern_mismatch(quern_call *call, const quern_declaration *parameter,
                                          const quern_tensor *found) {
    const quern_status status =
        QUERN_REFUSE(call, "`%s` takes %s%s", parameter->name,
                     parameter->kind == QUERN_ELEMENT ? "a tensor of " : "", parameter->type);
    if (parameter->record) quern_say(call->host, " (u8, with a last axis of %d)", parameter->lanes);
    quern_say(call->host, ", found the tensor ");
    for (int axis = 0; axis < found->rank; axis++) {
        quern_say(call->host, "%" PRId64 "x", found->shape[axis]);
    }
    quern_say(call->host, "%s", quern_scalar_name(found->scalar));
    return status;
}

/* Strides that are never stepped along become the packed ones, so that they rule out no variant. */
static inline void quern_normalise(quern_tensor *elements, int lanes) {
    const bool is_empty = quern_is_empty(elements);
    quern_pack(elements, lanes, is_empty);
    if (is_empty) elements->offset = 0;
}

/* Whether the last axis of its data lies within one element. */
static inline bool quern_has_lanes(const quern_declaration *declaration) {
    return declaration->lanes > 1 || declaration->record;
}

static inline void quern_take_lanes_off(quern_operand *operand,
                                        const quern_declaration *declaration) {
    operand->elements = operand->whole;
    operand->elements.rank -= quern_has_lanes(declaration);
    quern_normalise(&operand->elements, declaration->lanes);
}

static inline quern_status quern_check_alignment(quern_call *call,
                                                 const quern_declaration *parameter,
                                                 const quern_tensor *elements) {
    for (int axis = 0; parameter->record && axis <= elements->rank; axis++) {
        const int64_t bytes = axis < elements->rank ? elements->strides[axis] : elements->offset;
        if (bytes % parameter->alignment == 0) continue;
        return QUERN_REFUSE(call,
                            "each `%s` in `%s` must be aligned to %d bytes, found a stride or an "
                            "offset of %" PRId64,
                            parameter->record, parameter->name, parameter->alignment,
                            bytes < 0 ? -bytes : bytes);
    }
    return QUERN_OK;
}

static inline quern_status quern_check_object(quern_call *call, const quern_declaration *parameter,
                                              cl_mem memory, cl_mem_object_type wanted) {
    const bool is_written = parameter->flags & (QUERN_OUT | QUERN_INOUT);
    const bool is_read = !is_written || parameter->kind != QUERN_IMAGE;
    cl_mem_object_type type = 0;
    cl_context context = NULL;
    cl_mem_flags flags = 0;
    if (!memory) return QUERN_REFUSE(call, "`%s` has no memory object", parameter->name);
    clGetMemObjectInfo(memory, CL_MEM_TYPE, sizeof type, &type, NULL);
    clGetMemObjectInfo(memory, CL_MEM_CONTEXT, sizeof context, &context, NULL);
    clGetMemObjectInfo(memory, CL_MEM_FLAGS, sizeof flags, &flags, NULL);
    if (type != wanted) {
        return QUERN_REFUSE(call, "`%s` takes %s, found another kind of memory object",
                            parameter->name, parameter->type);
    }
    if (context != call->host->context) {
        return QUERN_REFUSE(call, "`%s` belongs to another context", parameter->name);
    }
    if (is_written && (flags & CL_MEM_READ_ONLY)) {
        return QUERN_REFUSE(call, "`%s` is written, but is CL_MEM_READ_ONLY", parameter->name);
    }
    if (is_read && (flags & CL_MEM_WRITE_ONLY)) {
        return QUERN_REFUSE(call, "`%s` may be read, but is CL_MEM_WRITE_ONLY", parameter->name);
    }
    return QUERN_OK;
}

static inline quern_storage quern_storage_of(cl_mem memory) {
    quern_storage storage = {memory, 0, 0, 0};
    cl_mem_flags flags = 0;
    void *pointer = NULL;
    clGetMemObjectInfo(memory, CL_MEM_SIZE, sizeof storage.size, &storage.size, NULL);
    clGetMemObjectInfo(memory, CL_MEM_FLAGS, sizeof flags, &flags, NULL);
    if (flags & CL_MEM_USE_HOST_PTR) {
        clGetMemObjectInfo(memory, CL_MEM_HOST_PTR, sizeof pointer, &pointer, NULL);
    }
    storage.address = (uintptr_t)pointer;
    while (memory) {
        size_t origin = 0;
        storage.root = memory;
        memory = NULL;
        clGetMemObjectInfo(storage.root, CL_MEM_OFFSET, sizeof origin, &origin, NULL);
        clGetMemObjectInfo(storage.root, CL_MEM_ASSOCIATED_MEMOBJECT, sizeof memory, &memory, NULL);
        storage.origin += origin;
    }
    return storage;
}

/* Only the host's own memory can start anywhere. A sub-buffer's pointer includes its origin. */
static inline uint64_t quern_start_of(cl_mem buffer) {
    const quern_storage storage = quern_storage_of(buffer);
    return storage.address ? storage.address : storage.origin;
}

static inline quern_status quern_accept_tensor(quern_call *call, const quern_declaration *parameter,
                                               quern_operand *operand) {
    const quern_tensor *tensor = &operand->whole;
    const char *name = parameter->name, *unit = parameter->record ? "bytes" : "lanes";
    const int last = tensor->rank - 1, has_lanes = quern_has_lanes(parameter);
    int64_t low, high;
    size_t bytes = 0;
    if (tensor->rank < 0 || tensor->rank > QUERN_MAX_AXES) {
        return QUERN_REFUSE(call, "`%s` has %d axes, but a view has 0 to %d", name, tensor->rank,
                            QUERN_MAX_AXES);
    }
    if (tensor->scalar != parameter->scalar ||
        (parameter->kind == QUERN_TENSOR && tensor->rank != parameter->extents.count + has_lanes)) {
        return quern_mismatch(call, parameter, tensor);
    }
    if (has_lanes && (last < 0 || tensor->shape[last] != parameter->lanes)) {
        const quern_status status = quern_mismatch(call, parameter, tensor);
        quern_say(call->host, ", whose last axis is not %d %s", parameter->lanes, unit);
        return status;
    }
    for (int axis = 0; axis <= last; axis++) {
        if (tensor->shape[axis] < 0 || tensor->shape[axis] > INT32_MAX) {
            return QUERN_REFUSE(call, "`%s` has an extent of %" PRId64 ", but each must be %s",
                                name, tensor->shape[axis],
                                tensor->shape[axis] < 0 ? "0 or more" : "below 2^31");
        }
    }
    quern_take_lanes_off(operand, parameter);
    if (quern_is_empty(tensor)) return QUERN_OK;
    if (parameter->lanes > 1 && tensor->strides[last] != 1) {
        return QUERN_REFUSE(call, "the %s of `%s` must be consecutive, found a stride of %" PRId64,
                            unit, name, tensor->strides[last]);
    }
    QUERN_TRY(quern_check_alignment(call, parameter, &operand->elements));
    QUERN_TRY(quern_check_object(call, parameter, tensor->buffer, CL_MEM_OBJECT_BUFFER));
    clGetMemObjectInfo(tensor->buffer, CL_MEM_SIZE, sizeof bytes, &bytes, NULL);
    if (!quern_reach(tensor, &low, &high) || low < 0 || (uint64_t)high > bytes) {
        return QUERN_REFUSE(call, "`%s` reaches outside its buffer of %" PRIu64 " bytes", name,
                            (uint64_t)bytes);
    }
    operand->address = quern_start_of(tensor->buffer) +
                       (uint64_t)(tensor->offset * quern_scalar_size(tensor->scalar));
    return QUERN_OK;
}

/* What reads and writes of an image in this format deal in. */
static inline quern_scalar quern_texel_scalar(cl_channel_type type) {
    switch (type) {
    case CL_SIGNED_INT8:
    case CL_SIGNED_INT16:
    case CL_SIGNED_INT32: return QUERN_I32;
    case CL_UNSIGNED_INT8:
    case CL_UNSIGNED_INT16:
    case CL_UNSIGNED_INT32:
    /* Extensions' raw and padded integers, which few headers name. */
    case 0x10E3:
    case 0x10E4:
    case 0x10E6:
    case 0x10E7:
    case 0x10E8: return QUERN_U32;
    default: return QUERN_F32;
    }
}

static inline bool quern_has_layers(cl_mem_object_type image) {
    return image == CL_MEM_OBJECT_IMAGE1D_ARRAY || image == CL_MEM_OBJECT_IMAGE2D_ARRAY;
}

static inline quern_status quern_accept_image(quern_call *call, const quern_declaration *parameter,
                                              quern_operand *operand) {
    static const cl_image_info sizes[] = {CL_IMAGE_WIDTH, CL_IMAGE_HEIGHT, CL_IMAGE_DEPTH};
    quern_tensor *image = &operand->whole;
    cl_image_format format = {0, 0};
    QUERN_TRY(quern_check_object(call, parameter, image->buffer, parameter->image));
    clGetImageInfo(image->buffer, CL_IMAGE_FORMAT, sizeof format, &format, NULL);
    image->scalar = quern_texel_scalar(format.image_channel_data_type);
    if (image->scalar != parameter->scalar) {
        return QUERN_REFUSE(call, "`%s` takes %s, found an image of %s", parameter->name,
                            parameter->type, quern_scalar_name(image->scalar));
    }
    image->rank = parameter->extents.count;
    for (int axis = 0; axis < image->rank; axis++) {
        cl_image_info size = sizes[image->rank - 1 - axis];
        size_t extent = 0;
        if (axis == 0 && quern_has_layers(parameter->image)) size = CL_IMAGE_ARRAY_SIZE;
        clGetImageInfo(image->buffer, size, sizeof extent, &extent, NULL);
        image->shape[axis] = (int64_t)extent;
    }
    operand->elements = *image;
    return QUERN_OK;
}

static inline quern_status quern_accept_sampler(quern_call *call,
                                                const quern_declaration *parameter,
                                                quern_sampler *sampler) {
    const char *name = parameter->name;
    if (sampler->addressing < CL_ADDRESS_NONE || sampler->addressing > CL_ADDRESS_MIRRORED_REPEAT ||
        (sampler->filter != CL_FILTER_NEAREST && sampler->filter != CL_FILTER_LINEAR)) {
        return QUERN_REFUSE(call, "`%s` needs a CL_ADDRESS_ mode and a CL_FILTER_ mode", name);
    }
    if (sampler->addressing >= CL_ADDRESS_REPEAT && !sampler->normalized) {
        return QUERN_REFUSE(call, "`%s`: `%s` needs `normalized` coordinates, found `pixels`", name,
                            sampler->addressing == CL_ADDRESS_REPEAT ? "repeat"
                                                                     : "mirrored_repeat");
    }
    if ((parameter->flags & QUERN_PIXELS_ONLY) && sampler->normalized) {
        return QUERN_REFUSE(call,
                            "`%s` is used with integer coordinates, so it must be `pixels`, "
                            "found `normalized`",
                            name);
    }
    if ((parameter->flags & QUERN_NEAREST_ONLY) && sampler->filter == CL_FILTER_LINEAR) {
        return QUERN_REFUSE(call,
                            "`%s` is used with integer coordinates or an integer image, so it "
                            "must be `nearest`, found `linear`",
                            name);
    }
    if (sampler->addressing == CL_ADDRESS_NONE) sampler->addressing = CL_ADDRESS_CLAMP_TO_EDGE;
    /* In formulas it stands for its `CLK_` bits. */
    call->names[parameter->value_name].is_known = true;
    call->names[parameter->value_name].value = sampler->normalized +
                                               2 * (sampler->addressing - CL_ADDRESS_NONE) +
                                               (sampler->filter == CL_FILTER_LINEAR ? 32 : 16);
    return QUERN_OK;
}

/* False for a `u64` too large for a formula. */
static inline bool quern_read_integer(quern_scalar scalar, const void *value, int64_t *integer) {
    switch (scalar) {
    case QUERN_BOOL: *integer = *(const bool *)value; return true;
    case QUERN_I8: *integer = *(const cl_char *)value; return true;
    case QUERN_I16: *integer = *(const cl_short *)value; return true;
    case QUERN_I32: *integer = *(const cl_int *)value; return true;
    case QUERN_U8: *integer = *(const cl_uchar *)value; return true;
    case QUERN_U16: *integer = *(const cl_ushort *)value; return true;
    case QUERN_U32: *integer = *(const cl_uint *)value; return true;
    default: memcpy(integer, value, sizeof *integer); return scalar == QUERN_I64 || *integer >= 0;
    }
}

/* `argument` points to a value, a quern_tensor, an image's cl_mem or a quern_sampler. */
static inline quern_status quern_accept(quern_call *call, int position, const void *argument) {
    const quern_declaration *parameter = &call->entry->declarations[position];
    quern_operand *operand = &call->operands[position];
    if (!argument) {
        return QUERN_REFUSE(call, "no argument was given for `%s: %s`", parameter->name,
                            parameter->type);
    }
    operand->is_given = true;
    if (parameter->flags & QUERN_BY_VALUE) {
        operand->contents = argument;
        operand->whole = quern_packed_structs(NULL, (size_t)parameter->lanes, 0, NULL);
        quern_take_lanes_off(operand, parameter);
        return QUERN_OK;
    }
    switch (parameter->kind) {
    case QUERN_VALUE:
        memcpy(operand->value, argument,
               (size_t)(quern_scalar_size(parameter->scalar) * parameter->lanes));
        if (parameter->value_name >= 0) {
            quern_name *name = &call->names[parameter->value_name];
            name->is_known = quern_read_integer(parameter->scalar, argument, &name->value);
        }
        return QUERN_OK;
    case QUERN_SAMPLER:
        operand->sampler = *(const quern_sampler *)argument;
        return quern_accept_sampler(call, parameter, &operand->sampler);
    case QUERN_IMAGE: operand->whole.buffer = *(const cl_mem *)argument; break;
    default: operand->whole = *(const quern_tensor *)argument; break;
    }
    operand->is_given = operand->whole.buffer || !(parameter->flags & QUERN_OUT);
    if (!operand->is_given) return QUERN_OK;
    if (parameter->kind == QUERN_IMAGE) return quern_accept_image(call, parameter, operand);
    return quern_accept_tensor(call, parameter, operand);
}

#endif /* QUERN_ACCEPT_H */
