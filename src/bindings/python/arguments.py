"""What one argument can get wrong alone, and whether two share an element."""

from __future__ import annotations

import math
import struct as _struct
import types as _types
import typing
from collections import abc
from typing import Any

import numpy as np
import pyopencl as cl
import pyopencl.array as cla
from numpy.typing import NDArray

from .errors import ArgumentError
from .formulas import _Json, _Tensor, _text

_I32_MAX = 2**31 - 1
_OVERLAP_PATIENCE = 1 << 20

_DTYPES: dict[str, np.dtype[Any]] = {"bool": np.dtype(np.bool_)} | {
    f"{kind}{8 * size}": np.dtype(f"{kind}{size}")
    for kind in "iuf"
    for size in (1, 2, 4, 8)
    if (kind, size) != ("f", 1)
}
# NumPy has no such type, so arrays hold its bits.
_DTYPES["bf16"] = np.dtype(np.uint16)


def _element(declared: _Json) -> tuple[np.dtype[Any], int]:
    """The scalar type and the lanes of a parameter or a scratch tensor. A struct's are bytes."""
    if "struct" in declared:
        return _DTYPES["u8"], declared["struct"]["size"]
    scalar, _, lanes = declared["element"].partition("x")
    return _DTYPES[scalar], int(lanes or 1)


def _struct_dtype(struct: _Json) -> np.dtype[Any]:
    def format_of(field: _Json) -> tuple[np.dtype[Any], tuple[int, ...]]:
        if not isinstance(field["element"], str):
            return _struct_dtype(field["element"]), tuple(field["extents"])
        dtype, lanes = _element(field)
        return dtype, (*field["extents"], *[lanes] * (lanes > 1))

    fields = struct["fields"]
    names, offsets = [it["name"] for it in fields], [it["offset"] for it in fields]
    formats = [np.dtype(format_of(it)) for it in fields]
    return np.dtype(
        {"names": names, "formats": formats, "offsets": offsets, "itemsize": struct["size"]}
    )


def _scalar_name(dtype: np.dtype[Any]) -> str:
    return next((name for name, known in _DTYPES.items() if known == dtype), str(dtype))


def _declared(parameter: _Json) -> str:
    """A parameter's type as Quern source writes it."""
    ty: str = parameter.get("element", "sampler")
    if "struct" in parameter:
        ty = str(parameter["struct"]["name"])
        if parameter.get("extents") == [] and parameter["direction"] == "in":
            return ty
    if parameter["kind"] == "image":
        ty = f"{parameter['image']}<{ty}>"
    if "extents" in parameter:
        ty += f"[{', '.join(map(_text, parameter['extents']))}]"
    return f"{ty} @ {parameter['layout']}" if parameter.get("layout") else ty


def _mismatch(parameter: _Json, found: Any, detail: str = "") -> ArgumentError:
    whole = "a tensor of " if parameter["kind"] == "element" else ""
    if isinstance(found, (np.ndarray, cla.Array)):
        shown = "the tensor " + "x".join([*map(str, found.shape), _scalar_name(found.dtype)])
    else:
        shown = f"{found!r:.60}"
    wanted = whole + _declared(parameter)
    if "struct" in parameter:
        wanted += f" (u8, with a last axis of {parameter['struct']['size']})"
    return ArgumentError(f"`{parameter['name']}` takes {wanted}, found {shown}{detail}")


def _as_numpy(parameter: _Json, given: Any) -> Any:
    """A view of whatever has DLPack or the buffer protocol. Anything else stays as it is."""
    if isinstance(given, (np.generic, np.ndarray)):
        return given
    try:
        return np.from_dlpack(given) if hasattr(given, "__dlpack__") else np.asarray(memoryview(given))
    except (BufferError, RuntimeError, TypeError, ValueError) as cause:
        if isinstance(cause, TypeError) and not hasattr(given, "__dlpack__"):
            return given
        cure = "; give its bits, as `uint16`" * parameter["element"].startswith("bf16")
        raise _mismatch(parameter, given, f", which NumPy cannot view: {cause}{cure}") from None


def _packer(parameter: _Json) -> abc.Callable[[Any], bytes]:
    """Gives the bytes of what `_accept_value` does, with a short way for a plain number."""
    (dtype, lanes), element = _element(parameter), parameter["element"]
    plain = {"b": bool, "f": float}.get(dtype.kind, int)
    types = () if lanes > 1 or element == "bf16" else (plain, dtype.type)
    # Only the standard sizes refuse what does not fit.
    code = {"i64": "q", "u64": "Q", "i32": "i", "u32": "I"}.get(element, dtype.char)
    pack = _struct.Struct("=" + code).pack

    def to_bytes(given: Any) -> bytes:
        try:
            if type(given) in types:
                return pack(given)
        except (OverflowError, _struct.error):
            pass
        return _accept_value(parameter, given).tobytes()

    return to_bytes


def _accept_value(parameter: _Json, given: Any) -> NDArray[Any]:
    """The value as a kernel takes it, where three lanes have the room of four."""
    dtype, lanes = _element(parameter)
    is_bfloat = parameter["element"].startswith("bf16")
    dtype = np.dtype(np.float32) if is_bfloat else dtype
    is_vector = isinstance(given, (tuple, list)) or getattr(given, "ndim", 0) == 1
    values = list(given) if is_vector else [given]
    if is_vector != (lanes > 1) or len(values) != lanes:
        raise _mismatch(parameter, given)
    for value in values:
        if isinstance(value, (bool, np.bool_)):
            fits = dtype.kind == "b"
        elif dtype.kind == "f" and isinstance(value, (int, float, np.integer, np.floating)):
            with np.errstate(over="ignore"):
                rounded = dtype.type(_round_to_bf16(value) if is_bfloat else value)
                fits = math.isinf(value) or not np.isinf(rounded)
        elif dtype.kind in "iu" and isinstance(value, (int, np.integer)):
            fits = np.iinfo(dtype).min <= int(value) <= np.iinfo(dtype).max
        else:
            fits = False
        if not fits:
            raise _mismatch(parameter, given)
    values += [0] * (lanes == 3)
    if not is_bfloat:
        return np.array(values, dtype)
    singles = np.array([_round_to_bf16(value) for value in values], dtype)
    return (singles.view(np.uint32) >> 16).astype(np.uint16)


def _round_to_bf16(value: Any) -> float:
    """To the nearest even of eight digits, or of fewer for a denormal. A `np.uint16` is the bits,
    as it is in an array."""
    if isinstance(value, np.uint16):
        return float(np.uint32(int(value) << 16).view(np.float32))
    if not math.isfinite(value):
        return float(value)
    unit = math.ldexp(1, max(math.frexp(value)[1] - 8, -133))
    return float(np.rint(float(value) / unit)) * unit


def _accept_sampler(parameter: _Json, given: Any) -> tuple[bool, int, int]:
    name, limits = parameter["name"], parameter["limits"]
    match [word.strip() for word in given.split(",")] if isinstance(given, str) else None:
        case [
            "pixels" | "normalized" as coordinates,
            "none" | "clamp" | "clamp_to_edge" | "repeat" | "mirrored_repeat" as addressing,
            "nearest" | "linear" as filtering,
        ]:
            normalized = coordinates == "normalized"
        case _:
            raise _mismatch(parameter, given, " rather than words like 'pixels,clamp,nearest'")
    if addressing.endswith("repeat") and not normalized:
        raise ArgumentError(
            f"`{name}`: `{addressing}` needs `normalized` coordinates, found `pixels`"
        )
    if limits["pixels_only"] and normalized:
        raise ArgumentError(
            f"`{name}` is used with integer coordinates, so it must be `pixels`, found `normalized`"
        )
    if limits["nearest_only"] and filtering == "linear":
        raise ArgumentError(
            f"`{name}` is used with integer coordinates or an integer image, "
            "so it must be `nearest`, found `linear`"
        )
    mode = "CLAMP_TO_EDGE" if addressing == "none" else addressing.upper()
    return normalized, getattr(cl.addressing_mode, mode), getattr(cl.filter_mode, filtering.upper())


def _sampler_bits(normalized: bool, addressing: int, filtering: int) -> int:
    """OpenCL C's `CLK_` bits, which a sampler stands for in formulas."""
    mode: int = addressing - cl.addressing_mode.NONE
    return normalized + 2 * mode + (32 if filtering == cl.filter_mode.LINEAR else 16)


def _accept_tensor(parameter: _Json, given: Any) -> _Tensor:
    name, (dtype, lanes), struct = parameter["name"], _element(parameter), parameter.get("struct")
    if not isinstance(given, (np.ndarray, cla.Array)):
        raise _mismatch(parameter, given)
    shape, steps = tuple(given.shape), tuple(given.strides)
    if struct and given.dtype == _struct_dtype(struct):
        shape, steps = (*shape, lanes), (*steps, 1)
    elif given.dtype != dtype:
        raise _mismatch(parameter, given)
    has_lanes, unit = lanes > 1 or struct is not None, "bytes" if struct else "lanes"
    rank = len(shape) - has_lanes
    if parameter["kind"] == "tensor" and rank != len(parameter["extents"]):
        raise _mismatch(parameter, given)
    if has_lanes and shape[-1:] != (lanes,):
        raise _mismatch(parameter, given, f", whose last axis is not {lanes} {unit}")
    if (extent := max(shape, default=0)) > _I32_MAX:
        raise ArgumentError(f"`{name}` has an extent of {extent}, but each must be below 2^31")
    extents = [int(extent) for extent in shape[:rank]]
    if isinstance(given, np.ndarray) or given.size == 0:
        return _Tensor(extents)
    steps = tuple(step * (extent > 1) for extent, step in zip(shape, steps, strict=True))
    if any(step % dtype.itemsize for step in (*steps, given.offset)):
        raise ArgumentError(f"the strides and the offset of `{name}` must be whole scalars")
    strides = [int(step) // dtype.itemsize for step in steps]
    if lanes > 1 and strides[-1] != 1:
        raise ArgumentError(
            f"the {unit} of `{name}` must be consecutive, found a stride of {strides[-1]}"
        )
    reach, size, offset = _reach(given), _buffer_of(given).size, int(given.offset)
    if reach.start < 0 or reach.stop > size:
        raise ArgumentError(f"`{name}` reaches outside its buffer of {size} bytes")
    address = _start_of(_buffer_of(given)) + offset
    tensor = _Tensor(extents, strides[:rank], offset // dtype.itemsize, address)
    if struct:
        _check_alignment(name, struct, tensor)
    return tensor


def _check_alignment(name: str, struct: _Json, tensor: _Tensor) -> None:
    axes = zip(tensor.extents, tensor.strides, strict=True)
    for step in *(abs(stride) for extent, stride in axes if extent > 1), tensor.offset:
        if step % struct["alignment"]:
            raise ArgumentError(
                f"each `{struct['name']}` in `{name}` must be aligned to {struct['alignment']} "
                f"bytes, found a stride or an offset of {step}"
            )


def _reach(array: cla.Array) -> range:
    """The bytes of its buffer from the first that it touches to the last."""
    spans = [(extent - 1) * step for extent, step in zip(array.shape, array.strides, strict=True)]
    low = array.offset + sum(span for span in spans if span < 0)
    return range(low, low + sum(map(abs, spans)) + array.dtype.itemsize)


def _start_of(buffer: Any) -> int:
    """Only the host's own memory can start anywhere. A sub-buffer's pointer includes its origin."""
    if not isinstance(buffer, cl.MemoryObjectHolder):
        return int(buffer.svm_ptr)
    if buffer.flags & cl.mem_flags.USE_HOST_PTR:
        return int(buffer.get_host_array((1,), np.dtype(np.uint8)).ctypes.data)
    return int(buffer.offset)


def _buffer_of(array: cla.Array) -> Any:
    return array.base_data


# For each type that an image is read as, the arrays that can hold its texels.
_TEXELS: dict[str, dict[str, Any]] = {
    "f32": {
        "f32": cl.channel_type.FLOAT,
        "f16": cl.channel_type.HALF_FLOAT,
        "u8": cl.channel_type.UNORM_INT8,
        "u16": cl.channel_type.UNORM_INT16,
    },
    "i32": {
        "i32": cl.channel_type.SIGNED_INT32,
        "i16": cl.channel_type.SIGNED_INT16,
        "i8": cl.channel_type.SIGNED_INT8,
    },
    "u32": {
        "u32": cl.channel_type.UNSIGNED_INT32,
        "u16": cl.channel_type.UNSIGNED_INT16,
        "u8": cl.channel_type.UNSIGNED_INT8,
    },
}


# Extensions' raw and padded integers, which PyOpenCL has no names for.
_OTHER_U32_TEXELS = 0x10E3, 0x10E4, 0x10E6, 0x10E7, 0x10E8


def _accept_image(parameter: _Json, given: Any) -> _Tensor:
    name, kind, rank = parameter["name"], parameter["image"], len(parameter["extents"])
    if isinstance(given, cl.Image):
        stored = given.format.channel_data_type
        texel = next((it for it in ("i32", "u32") if stored in _TEXELS[it].values()), "f32")
        texel = "u32" if stored in _OTHER_U32_TEXELS else texel
        if given.type != getattr(cl.mem_object_type, kind.upper()):
            raise ArgumentError(f"`{name}` takes {_declared(parameter)}, found another kind")
        if texel != parameter["element"]:
            raise ArgumentError(f"`{name}` takes {_declared(parameter)}, found an image of {texel}")
        extents = [given.depth, given.height, given.width][-rank:]
        return _Tensor([given.array_size, *extents[1:]] if kind.endswith("array") else extents)
    if not isinstance(given, np.ndarray):
        raise _mismatch(parameter, given)
    image, formats = f"`{name}`: an {kind}<{parameter['element']}>", _TEXELS[parameter["element"]]
    if (scalar := _scalar_name(given.dtype)) not in formats:
        raise ArgumentError(f"{image} holds {' or '.join(formats)}, found {scalar}")
    if given.ndim < rank or given.shape[rank:] not in ((), (1,), (2,), (3,), (4,)):
        found = "x".join([*map(str, given.shape), scalar])
        raise ArgumentError(f"{image} has {rank} axes and then 1 to 4 channels, found {found}")
    return _Tensor(list(given.shape[:rank]))


def _footprint(given: Any) -> tuple[Any, NDArray[Any]]:
    """What an array lies in, and a NumPy array with its addresses. That one must never be read."""
    if isinstance(given, np.ndarray):
        return None, given
    if isinstance(given, cl.Image):
        return given, _footprint_at(1, (), (), "|u1")
    buffer, start = _buffer_of(given), given.offset
    if (parent := getattr(buffer, "associated_memobject", None)) is not None:
        buffer, start = parent, start + buffer.offset
    return buffer, _footprint_at(1 + start, given.shape, given.strides, given.dtype.str)


def _footprint_at(address: int, shape: Any, strides: Any, ty: str) -> NDArray[Any]:
    interface = {"data": (address, True), "shape": shape, "strides": strides, "typestr": ty}
    return np.asarray(_types.SimpleNamespace(__array_interface__=interface))


def _share(a: NDArray[Any], b: NDArray[Any]) -> str:
    """A verb for a message, or nothing if the arrays have no byte in common."""
    try:
        return "shares" * np.shares_memory(a, b, typing.cast("Any", _OVERLAP_PATIENCE))
    except RuntimeError:
        return "may share"


def _is_same_view(a: Any, b: Any) -> bool:
    def describe(array: Any) -> tuple[Any, ...]:
        memory, view = _footprint(array)
        axes = zip(view.shape, view.strides, strict=True)
        steps = [(extent, stride * (extent > 1)) for extent, stride in axes]
        return _identity(memory), view.__array_interface__["data"][0], view.dtype, steps

    return b is not None and b.size > 0 and describe(a) == describe(b)


def _check_overlaps(parameters: _Json, arguments: abc.Sequence[Any]) -> None:
    arrays = [
        (parameter, *_footprint(given))
        for parameter, given in zip(parameters, arguments, strict=True)
        if parameter["kind"] not in ("value", "sampler") and given is not None and given.size
    ]
    for written, memory, view in arrays:
        if written["direction"] == "in":
            continue
        lead = f"`{written['name']}` is written, but"
        if memory is None and not view.flags.writeable:
            raise ArgumentError(f"{lead} is read-only")
        for axis in range(view.ndim):
            # Two indices first differ on some axis, and one of them may as well be 0 there.
            rest = view[(0,) * axis]
            if verb := _share(rest[:1], rest[1:]):
                raise ArgumentError(f"{lead} {verb} memory between its own elements")
        for other, other_memory, other_view in arrays:
            is_near = other is not written and _identity(other_memory) == _identity(memory)
            if is_near and (verb := _share(view, other_view)):
                raise ArgumentError(f"{lead} {verb} an element with `{other['name']}`")


def _storage(given: Any) -> dict[int, range]:
    """The bytes of an argument's memory object: within its root, and under 0 within the host's."""
    memory = _buffer_of(given) if isinstance(given, cla.Array) else given
    if not isinstance(memory, cl.MemoryObjectHolder):
        return {}
    size, origin, storage = memory.size, 0, {}
    if isinstance(memory, cl.Buffer) and memory.flags & cl.mem_flags.USE_HOST_PTR:
        storage[0] = range(start := _start_of(memory), start + size)
    while (parent := memory.associated_memobject) is not None:
        memory, origin = parent, origin + memory.offset
    return storage | {memory.int_ptr: range(origin, origin + size)}


def _check_storage(parameters: _Json, arguments: abc.Sequence[Any]) -> None:
    """A driver may keep a copy of each buffer. So OpenCL leaves it undefined to write one while
    using another that overlaps it, even if no element is touched through both."""
    objects = [
        (parameter, _identity(getattr(given, "base_data", given)), _storage(given))
        for parameter, given in zip(parameters, arguments, strict=True)
        if isinstance(given, (cla.Array, cl.Image)) and given.size
    ]
    for written, handle, storage in objects:
        for other, other_handle, others in objects:
            pairs = [(it, others[root]) for root, it in storage.items() if root in others]
            overlaps = any(a.start < b.stop and b.start < a.stop for a, b in pairs)
            if overlaps and written["direction"] != "in" and handle != other_handle:
                raise ArgumentError(
                    f"`{written['name']}` is written, but its buffer overlaps that of "
                    f"`{other['name']}`; pass views of one buffer"
                )


def _identity(memory: Any) -> int:
    return 0 if memory is None else getattr(memory, "int_ptr", id(memory))
