"""`OrtValue`: an input or output that stays where it is."""

import contextlib
import math
import mmap
import operator
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sardonyx import _native
from sardonyx._memory import HOST, OrtDevice, OrtMemoryInfo, short_name, space_of
from sardonyx._native import DeviceTensor

_DLPACK_CPU = (1, 0)
_TENSORS = (np.ndarray, DeviceTensor)
#: From this size on, NumPy asks for huge pages.
_LARGE_ARRAY = 4 << 20


def _untouched_zeros(shape: Sequence[int], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Zeros that take memory only where they are written. On huge pages, the first position of each of a
    cache's heads would claim it all.
    """
    size = math.prod(shape) * dtype.itemsize
    if size >= _LARGE_ARRAY:
        # NumPy has the better words for a size that cannot be had.
        with contextlib.suppress(OSError, OverflowError):
            return np.frombuffer(mmap.mmap(-1, size, access=mmap.ACCESS_COPY), dtype).reshape(shape)
    return np.zeros(shape, dtype)


class OrtValue:
    """A tensor in the host's memory or a device's; or, as a run's output, a sequence, a map or nothing.

    It serves as both of ONNX Runtime's classes of this name.
    """

    #: As `InferenceSession.run` takes and returns it, or a `DeviceTensor`.
    _content: Any
    #: The model's type for an output, which an empty sequence could not tell.
    _declared: str

    def __init__(self, ortvalue: "OrtValue", numpy_obj: object = None) -> None:  # noqa: ARG002
        """Shares another value's content. Values are made by the class methods."""
        if not isinstance(ortvalue, OrtValue):
            raise ValueError(f"Make a value with OrtValue.ortvalue_from_numpy(); got {type(ortvalue)}.")
        self._content, self._declared = ortvalue._content, ortvalue._declared

    @classmethod
    def _holding(cls, content: Any, declared: str = "") -> "OrtValue":
        value = cls.__new__(cls)
        value._content, value._declared = content, declared
        return value

    @classmethod
    def ortvalue_from_numpy(
        cls,
        numpy_obj: NDArray[Any],
        /,
        device_type: str | OrtDevice = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> "OrtValue":
        """On the CPU it shares the array's memory, if that is C-contiguous, aligned and in the machine's byte
        order.
        """
        space = space_of(device_type, device_id, vendor_id)
        if not isinstance(numpy_obj, np.ndarray):
            raise RuntimeError(f"An OrtValue is made from a NumPy array; got {type(numpy_obj)}.")
        dtype = numeric_dtype(numpy_obj.dtype)
        array = np.asarray(numpy_obj, dtype, order="C")
        return cls._in_space(array if array.flags.aligned else array.copy(), space)

    @classmethod
    def _in_space(cls, array: NDArray[Any], space: int) -> "OrtValue":
        return cls._holding(array if space == HOST else DeviceTensor.upload(array, space))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: NDArray[Any], /, onnx_element_type: int) -> "OrtValue":
        """Takes the array's bits for another type of the same width, such as uint16 for bfloat16."""
        array, dtype = cls.ortvalue_from_numpy(data)._content, _unpacked(numeric_dtype(onnx_element_type))
        if dtype.itemsize != array.itemsize:
            raise RuntimeError(
                f"An element of {dtype} takes {dtype.itemsize} bytes, but one of the array's takes "
                f"{array.itemsize}."
            )
        return cls._holding(array.view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: DTypeLike | int,
        device_type: str | OrtDevice = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
        memory_info: OrtMemoryInfo | None = None,
    ) -> "OrtValue":
        """A tensor of zeros. `element_type` is NumPy's, or ONNX's number."""
        space = space_of(device_type if memory_info is None else memory_info._device, device_id, vendor_id)
        return cls._in_space(_untouched_zeros(_sizes(shape), numeric_dtype(element_type)), space)

    @classmethod
    def from_dlpack(cls, data: Any, /) -> "OrtValue":
        """Shares the memory of a C-contiguous tensor of PyTorch, JAX or the like, or of a DLPack capsule."""
        return cls._holding(_native.array_from_dlpack(data))

    def __dlpack__(self, *, stream: Any = None, copy: bool | None = None, **options: Any) -> Any:
        self.__dlpack_device__()
        array = self._dense().copy() if copy else self._dense()
        return _native.dlpack_exporter(array).__dlpack__(stream=stream, **options)

    def __dlpack_device__(self) -> tuple[int, int]:
        if self._is_on_device():
            raise BufferError(f"{self!r} cannot be shared through DLPack. Take a copy with numpy().")
        return _DLPACK_CPU

    def to_dlpack(self) -> Any:
        """A capsule, for consumers that do not take the value itself."""
        return self.__dlpack__()

    def numpy(self) -> Any:
        """The tensor as an array that shares its memory, or a copy of a device's; a sequence as a list; a map
        as a dict.
        """
        if self._content is None:
            raise RuntimeError("This OrtValue is empty: it is an absent optional, or no run has filled it.")
        return self._content.download() if self._is_on_device() else self._content

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        self._tensor()
        if copy is False and self._is_on_device():
            raise ValueError(f"{self!r} cannot become an array without a copy.")
        return np.asarray(self.numpy(), dtype) if copy is None else np.array(self.numpy(), dtype, copy=copy)

    def update_inplace(self, data: "NDArray[Any] | OrtValue") -> None:
        """Overwrites the elements with as many of the same type."""
        if not isinstance(data, np.ndarray | OrtValue):
            raise TypeError(f"data must be a numpy.ndarray or an OrtValue; got {type(data)}.")
        target = self._dense()
        source: Any = (
            data._tensor() if isinstance(data, OrtValue) and self._is_on_device() else np.asarray(data)
        )
        if not self._is_on_device():
            overwrite(
                target, source.reshape(target.shape) if source.size == target.size else source, "The value"
            )
        elif (source.dtype, source.size) == (target.dtype, target.size):
            target.overwrite(source)
        else:
            raise RuntimeError(f"The value is {_described(target)}, and cannot take {_described(source)}.")

    def data_ptr(self) -> int:
        """The address of the first element, or 0 if there is none. A device's means nothing to the host."""
        tensor = self._dense()
        _unpacked(numeric_dtype(tensor.dtype))
        if not tensor.size:
            return 0
        return int(tensor.address if self._is_on_device() else tensor.ctypes.data)

    def device_name(self) -> str:
        return short_name(self._content.memory[0]) if self._is_on_device() else "cpu"

    def shape(self) -> list[int]:
        return list(self._tensor().shape)

    def data_type(self) -> str:
        """In ONNX's notation, such as `tensor(float)`."""
        if self.is_tensor():
            return f"tensor({_native.element_type_of(self._content.dtype)[1]})"
        present = self.has_value() and self._declared.startswith("optional(")
        return self._declared[len("optional(") : -1] if present else self._declared

    def element_type(self) -> int:
        """ONNX's number for the type of the elements, in a sequence too."""
        if self.is_tensor_sequence():
            return _native.element_type_of(
                _native.dtype_named(self._declared.rpartition("(")[2].rstrip(")"))
            )[0]
        return _native.element_type_of(self._tensor().dtype)[0]

    def tensor_size_in_bytes(self) -> int:
        return int(self._tensor().nbytes)

    def has_value(self) -> bool:
        return self._content is not None

    def is_tensor(self) -> bool:
        return isinstance(self._content, _TENSORS)

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._content, list) and "seq(tensor(" in self._declared

    def __repr__(self) -> str:
        shape = f" of shape {self.shape()}" if self.is_tensor() else ""
        place = f" on {self.device_name()}" if self._is_on_device() else ""
        return f"<OrtValue {self.data_type()}{shape}{place}>"

    def _get_c_value(self) -> "OrtValue":
        return self

    _ortvalue = property(_get_c_value)

    def _is_on_device(self) -> bool:
        return isinstance(self._content, DeviceTensor)

    def _tensor(self) -> Any:
        """An array or a `DeviceTensor`."""
        if not self.is_tensor():
            self.numpy()  # Says so if it is empty.
            raise RuntimeError(f"This needs a tensor, but the OrtValue holds {self.data_type()}.")
        return self._content

    def _dense(self) -> Any:
        # A cache that grows in place has gaps, and is left so until its address is wanted.
        if not self._is_on_device() and not self._tensor().flags.c_contiguous:
            self._content = self._content.copy()
        return self._tensor()


def numeric_dtype(element_type: DTypeLike | int) -> np.dtype[Any]:
    """The dtype for a NumPy type or for ONNX's number of one."""
    if isinstance(element_type, int):
        dtype = _native.dtype_numbered(element_type)
    else:
        dtype = np.dtype(element_type)
        dtype = dtype if dtype.isnative else dtype.newbyteorder()
    if dtype is None or _native.element_type_of(dtype)[1] in ("undefined", "string"):
        raise RuntimeError(f"An OrtValue is made from numbers of one of ONNX's types; got {element_type}.")
    return dtype


def _unpacked(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Refuses to treat as raw memory the types that ONNX Runtime lays out otherwise."""
    if _native.element_type_of(dtype)[2] < 8:
        raise RuntimeError(
            f"ONNX Runtime packs {dtype} several to a byte, and Sardonyx gives each a byte. Exchange them as "
            f"arrays of ml_dtypes.{dtype}, not as raw memory."
        )
    return dtype


def _sizes(shape: Sequence[int]) -> tuple[int, ...]:
    sizes = tuple(map(operator.index, shape))
    if min(sizes, default=0) < 0:
        raise RuntimeError(f"A tensor's sizes cannot be negative; got {list(sizes)}.")
    return sizes


def value_at(address: int, element_type: DTypeLike | int, shape: Sequence[int], space: int) -> OrtValue:
    """A tensor in memory that the caller owns."""
    dtype, sizes = _unpacked(numeric_dtype(element_type)), _sizes(shape)
    size = math.prod(sizes) * dtype.itemsize
    if size == 0:
        return OrtValue._holding(np.empty(sizes, dtype))
    if operator.index(address) <= 0:
        raise RuntimeError(f"buffer_ptr must be the address of the tensor's {size} bytes; got {address}.")
    if space != HOST:
        return OrtValue._holding(DeviceTensor.borrow(int(address), dtype, sizes, space))
    memory = {"version": 3, "typestr": "|u1", "shape": (size,), "data": (int(address), False)}
    return OrtValue._holding(
        np.asarray(SimpleNamespace(__array_interface__=memory)).view(dtype).reshape(sizes)
    )


def _described(tensor: Any) -> str:
    return f"{tensor.dtype}{list(tensor.shape)}" if isinstance(tensor, _TENSORS) else "no tensor"


def overwrite(target: NDArray[Any], source: Any, what: str) -> None:
    if not isinstance(source, np.ndarray) or (source.dtype, source.shape) != (target.dtype, target.shape):
        raise RuntimeError(f"{what} is {_described(target)}, and cannot take {_described(source)}.")
    if not target.flags.writeable:
        raise RuntimeError(f"{what} is read-only. Make it from a writable array.")
    np.copyto(target, source)


def as_value(value: object, what: str) -> OrtValue:
    if not isinstance(value, OrtValue):
        raise TypeError(f"{what} must be an OrtValue; got {type(value)}. Use OrtValue.ortvalue_from_numpy().")
    return value


def copy_tensors(src: Sequence[OrtValue], dst: Sequence[OrtValue], stream: object = None) -> None:  # noqa: ARG001
    """Overwrites each of `dst` with its counterpart in `src`."""
    if len(src) != len(dst):
        raise RuntimeError(f"There are {len(src)} tensors to copy, but {len(dst)} to copy into.")
    for source, target in zip(src, dst, strict=True):
        as_value(target, "Each of dst").update_inplace(as_value(source, "Each of src"))
