"""Moving NumPy arrays to the device and back, and allocating outputs."""

from __future__ import annotations

import dataclasses
import functools
from collections import abc
from typing import Any

import numpy as np
import pyopencl as cl
import pyopencl.array as cla
from numpy.typing import NDArray

from .arguments import (
    _DTYPES,
    _TEXELS,
    _buffer_of,
    _element,
    _reach,
    _scalar_name,
    _struct_dtype,
)
from .formulas import _Json


@dataclasses.dataclass
class _Memory:
    """An argument as the caller sees it, and the buffer or image that kernels get for it."""

    argument: Any
    handle: Any
    image_rank: int = 0

    def read_back(self, queue: cl.CommandQueue) -> None:
        array = self.argument
        if not isinstance(array, np.ndarray) or array.size == 0:
            return
        if rank := self.image_rank:
            texels = _read_texels(queue, self.handle, array.shape[:rank], array.dtype)
            array[...] = texels[..., : array.shape[rank]] if array.ndim > rank else texels[..., 0]
        elif array.flags.c_contiguous:
            cl.enqueue_copy(queue, array, self.handle)
        else:
            packed = np.empty(array.shape, array.dtype)
            cl.enqueue_copy(queue, packed, self.handle)
            array[...] = packed


def _read_texels(
    queue: cl.CommandQueue, image: cl.Image, extents: tuple[int, ...], dtype: np.dtype[Any]
) -> NDArray[Any]:
    """Reads by mapping, since PyOpenCL will not copy from a one-dimensional image."""
    origin, region, flags = (0,) * len(extents), extents[::-1], cl.map_flags.READ
    mapping: Any = cl.enqueue_map_image(queue, image, flags, origin, region, (1,), dtype)
    first, _, row_pitch, slice_pitch = mapping
    if image.type == cl.mem_object_type.IMAGE1D_ARRAY:
        row_pitch = slice_pitch
    strides = (slice_pitch, row_pitch, 4 * dtype.itemsize, dtype.itemsize)[-1 - len(extents) :]
    with first.base:
        return np.lib.stride_tricks.as_strided(first, (*extents, 4), strides).copy()


def _new_buffer(context: cl.Context, size: int) -> cl.Buffer:
    """OpenCL has no empty buffers."""
    return cl.Buffer(context, cl.mem_flags.READ_WRITE, size or 1)


def _upload(context: cl.Context, contents: bytes) -> cl.Buffer:
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    return cl.Buffer(context, flags, hostbuf=np.frombuffer(contents or b"\0", np.uint8))


def _snapshot(queue: cl.CommandQueue, array: cla.Array) -> cl.Buffer:
    """Copies the bytes that an array reaches to the start of a new buffer."""
    reach = _reach(array)
    copy, source = _new_buffer(queue.context, len(reach)), _buffer_of(array)
    cl.enqueue_copy(queue, copy, source, src_offset=reach.start, byte_count=len(reach))
    return copy


def _texels_of(queue: cl.CommandQueue, buffer: Any, channel: str) -> cl.Image | None:
    """All of a buffer, as texels of four unsigned channels, if the device can show it so."""
    images = vars(buffer).setdefault("_quern_texels", {}) if type(buffer) is cl.Buffer else {}
    width = buffer.size // (4 * _DTYPES[channel].itemsize)
    if channel not in images and 0 < width <= queue.device.image_max_buffer_size:
        description: Any = cl.ImageDescriptor()
        description.image_type = cl.mem_object_type.IMAGE1D_BUFFER
        description.shape, description.pitches = (width,), (0, 0)
        image_format = cl.ImageFormat(cl.channel_order.RGBA, _TEXELS["u32"][channel])
        flags: Any = cl.mem_flags.READ_ONLY
        try:
            description.buffer = buffer
            images[channel] = cl.Image(queue.context, flags, image_format, desc=description)
        except (cl.Error, TypeError):
            images[channel] = None
    image: cl.Image | None = images.get(channel)
    return image


def _allocator(queue: cl.CommandQueue, like: cla.Array) -> abc.Callable[[], cla.Array]:
    """Makes more arrays like a new one. PyOpenCL's checks of a shape take longer than a launch."""
    known = {"_fast": True, "_size": like.size, "_context": queue.context, "_queue": queue}
    constructor: Any = cla.Array
    return functools.partial(constructor, None, like.shape, like.dtype, strides=like.strides, **known)


def _place_tensor(
    queue: cl.CommandQueue, parameter: _Json, given: Any, extents: list[int], on_device: bool
) -> _Memory:
    if given is None:
        struct = parameter.get("struct")
        dtype, lanes = (_struct_dtype(struct), 1) if struct else _element(parameter)
        shape = (*extents, lanes) if lanes > 1 else tuple(extents)
        given = cla.Array(queue, shape, dtype) if on_device else np.empty(shape, dtype)
    if isinstance(given, cla.Array) and given.size:
        return _Memory(given, _buffer_of(given))
    if given.size == 0 or parameter["direction"] == "out":
        return _Memory(given, _new_buffer(queue.context, given.nbytes))
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    return _Memory(given, cl.Buffer(queue.context, flags, hostbuf=np.ascontiguousarray(given)))


def _place_image(
    queue: cl.CommandQueue, parameter: _Json, given: Any, extents: list[int], on_device: bool
) -> _Memory:
    if isinstance(given, cl.Image):
        return _Memory(given, given)
    # OpenCL has no empty images, so an empty one has a texel of zeros in place of each row.
    sizes = [max(extent, 1) for extent in extents]
    dtype = _element(parameter)[0] if given is None else given.dtype
    channels = _TEXELS[parameter["element"]][_scalar_name(dtype)]
    image_format = cl.ImageFormat(cl.channel_order.RGBA, channels)
    is_array = parameter["image"].endswith("array")
    description: Any = cl.ImageDescriptor()
    description.image_type = getattr(cl.mem_object_type, parameter["image"].upper())
    description.shape = tuple(sizes[is_array:][::-1])
    description.array_size = sizes[0] if is_array else 0
    description.pitches = (0, 0)
    flags: Any = cl.mem_flags.READ_WRITE
    texels = None
    if parameter["direction"] == "in":
        flags |= cl.mem_flags.COPY_HOST_PTR
        texels = _as_rgba(given, extents) if given.size else np.zeros((*sizes, 4), dtype)
    image = cl.Image(queue.context, flags, image_format, desc=description, hostbuf=texels)
    if given is None:
        given = image if on_device else np.empty((*extents, 4), dtype)
    return _Memory(given, image, len(extents))


def _as_rgba(array: NDArray[Any], extents: list[int]) -> NDArray[Any]:
    """Missing colours are zero, and a missing alpha is opaque."""
    channels = array.reshape(*extents, -1)
    texels = np.zeros((*extents, 4), array.dtype)
    texels[..., 3] = np.iinfo(array.dtype).max if array.dtype in (np.uint8, np.uint16) else 1
    texels[..., : channels.shape[-1]] = channels
    return texels
