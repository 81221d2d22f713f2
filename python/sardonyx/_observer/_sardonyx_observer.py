"""Enters a Python program's loads and calls in the journal, in the same way for both runtimes.

This runs in the program's own interpreter, from Python 3.8 on, and imports nothing of Sardonyx.
python/observer/journal.h describes the functions that it calls, and _compare/samples.py what it records.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import math
import os
import sys
import weakref
from collections.abc import Callable, Iterator
from ctypes import c_bool, c_char_p, c_int64, c_size_t, c_void_p
from pathlib import Path
from time import perf_counter_ns
from typing import Any

import numpy as np

# Giving up the GIL for each count would cost a program with threads far more than the counting.
_journal = ctypes.PyDLL(str(next(Path(__file__).parents[1].glob("lib/journal.*"))))


def _function(name: str, result: Any, *parameters: Any) -> Any:
    function = getattr(_journal, f"journal_{name}")
    function.restype, function.argtypes = result, parameters
    return function


_begin_load = _function("begin_load", c_void_p, c_char_p, c_char_p, c_char_p, c_size_t, c_bool)
_end_load = _function("end_load", None, c_void_p, c_int64, c_char_p)
_release = _function("release", None, c_void_p)
_begin_call = _function("begin_call", c_int64, c_void_p)
_end_call = _function("end_call", None, c_void_p, c_int64, c_char_p)
_save_sample = _function("save_sample", c_bool, c_void_p, c_int64, c_char_p, c_void_p, c_size_t, c_int64)

#: In the order of ONNX's numbers for them, from 1 on.
_ELEMENT_TYPES = (
    *("float32", "uint8", "int8", "uint16", "int16", "int32", "int64", "object", "bool", "float16"),
    *("float64", "uint32", "uint64", "complex64", "complex128", "bfloat16"),
)
_DECLARED_TYPES = {"float": "float32", "double": "float64", "string": "object"}

#: The journal's model for each session, by the session's id.
_models: dict[int, int] = {}
#: Whether some session may have other weights than its model's.
_gives_weights = False


def _text(value: Any) -> bytes:
    content = value if isinstance(value, bytes) else str(value).encode()
    return b"text %d\n%s" % (len(content), content)


def _encode(value: Any, declared: str = "") -> Iterator[Any]:
    """Yields bytes and dense arrays. `declared` is an input's type, which says what a list stands for."""
    kind, _, content = declared[:-1].partition("(")
    if callable(value):
        value = value()
    if hasattr(value, "is_tensor"):
        if value.device_name() != "cpu":
            raise ValueError("It is in a device's memory.")
        value = value.numpy()

    if value is None:
        yield b"none\n"
    elif kind == "optional":
        yield from _encode(value, content)
    elif isinstance(value, dict):
        yield b"map 2\n"
        yield from _encode(np.array(list(value)))
        yield from _encode(np.array(list(value.values())))
    elif isinstance(value, (list, tuple)) and kind != "tensor":
        yield b"sequence %d\n" % len(value)
        for item in value:
            yield from _encode(item, content)
    else:
        dtype = None if isinstance(value, np.ndarray) else _DECLARED_TYPES.get(content, content)
        array = np.asarray(value, dtype, order="C")
        is_text = array.dtype.kind in "OSU"
        numbers = (_ELEMENT_TYPES.index("object" if is_text else array.dtype.name) + 1, *array.shape)
        yield f"tensor {' '.join(map(str, numbers))}\n".encode()
        yield b"".join(map(_text, array.flat)) if is_text else array


def _save(model: int, call: int, side: bytes, read: Callable[[], Any]) -> bool:
    """`read` gives the name, value and declared type of each."""
    since = perf_counter_ns()
    try:
        pieces = [each for name, *value in read() for each in (_text(name), *_encode(*value))]
    except Exception:  # noqa: BLE001  Such a call is counted, but not compared.
        return False
    arrays = [np.frombuffer(piece, np.uint8) if isinstance(piece, bytes) else piece for piece in pieces]
    vectors = np.array([(array.ctypes.data, array.nbytes) for array in arrays], np.uintp)
    return bool(_save_sample(model, call, side, vectors.ctypes.data, len(arrays), since))


def _message(error: object) -> bytes:
    return (str(error).strip() or type(error).__name__).encode(errors="replace")


def _inputs(session: Any, feed: Any) -> list[tuple[str, Any, str]]:
    declared = {
        each.name: each.type for each in (*session.get_inputs(), *session.get_overridable_initializers())
    }
    return [(name, feed[name], declared[name]) for name in feed]


def _outputs(session: Any, names: Any, results: Any) -> list[tuple[str, Any]]:
    if names is None or not len(names):
        names = [each.name for each in session.get_outputs()]
    return [(name, results[position]) for position, name in enumerate(names)]


def _wrap(owner: type, name: str, wrapper_of: Callable[[Any], Any]) -> None:
    """Older releases lack some of the methods."""
    if hasattr(owner, name):
        method = getattr(owner, name)
        setattr(owner, name, functools.wraps(method)(wrapper_of(method)))


def _loading(runtime: bytes, source_of: Callable[..., Any]) -> Callable[[Any], Any]:
    def wrapper_of(load: Any) -> Any:
        def observed(session: Any, /, *arguments: Any, **keywords: Any) -> Any:
            source, model = source_of(*arguments, **keywords), None
            if isinstance(source, (bytes, bytearray, memoryview)):
                content = bytes(source)
                model = _begin_load(runtime, None, content, len(content), _gives_weights)
            elif isinstance(source, (str, os.PathLike)):
                model = _begin_load(runtime, os.fsencode(source), None, 0, _gives_weights)
            if not model:
                return load(session, *arguments, **keywords)
            _models[id(session)] = model
            weakref.finalize(session, _forget, id(session), model).atexit = False
            start = perf_counter_ns()
            try:
                load(session, *arguments, **keywords)
            except Exception as error:
                _end_load(model, perf_counter_ns() - start, _message(error))
                raise
            return _end_load(model, perf_counter_ns() - start, None)

        return observed

    return wrapper_of


def _forget(session_id: int, model: int) -> None:
    _models.pop(session_id, None)
    _release(model)


def _calling(feed_of: Callable[..., Any], outputs_of: Callable[..., Any]) -> Callable[[Any], Any]:
    """Both functions take the method's arguments; the second takes the session and the result first."""

    def wrapper_of(run: Any) -> Any:
        def observed(session: Any, /, *arguments: Any, **keywords: Any) -> Any:
            model = _models.get(id(session))
            if model is None:
                return run(session, *arguments, **keywords)
            call = _begin_call(model)
            is_sampled = call and _save(
                model, call, b"inputs", lambda: _inputs(session, feed_of(*arguments, **keywords))
            )
            start = perf_counter_ns()
            try:
                result = run(session, *arguments, **keywords)
            except Exception as error:
                _end_call(model, perf_counter_ns() - start, _message(error))
                raise
            _end_call(model, perf_counter_ns() - start, None)
            if is_sampled:
                _save(model, call, b"outputs", lambda: outputs_of(session, result, *arguments, **keywords))
            return result

        return observed

    return wrapper_of


def _calling_back(run_async: Any) -> Any:
    def observed(
        session: Any, output_names: Any, input_feed: Any, callback: Any, *rest: Any, **keywords: Any
    ) -> Any:
        model = _models.get(id(session))
        if model is None or not callable(callback):
            return run_async(session, output_names, input_feed, callback, *rest, **keywords)
        call = _begin_call(model)
        is_sampled = call and _save(model, call, b"inputs", lambda: _inputs(session, input_feed))
        start = perf_counter_ns()

        def finish(results: Any, user_data: Any, error: str) -> Any:
            _end_call(model, perf_counter_ns() - start, _message(error) if error else None)
            if is_sampled and not error:
                _save(model, call, b"outputs", lambda: _outputs(session, output_names, results))
            return callback(results, user_data, error)

        try:
            return run_async(session, output_names, input_feed, finish, *rest, **keywords)
        except Exception as error:
            _end_call(model, perf_counter_ns() - start, _message(error))
            raise

    return observed


def _noting(note: Callable[..., Any]) -> Callable[[Any], Any]:
    """`note` gets the arguments of each call that has succeeded."""

    def wrapper_of(method: Any) -> Any:
        def observed(*arguments: Any, **keywords: Any) -> Any:
            result = method(*arguments, **keywords)
            with contextlib.suppress(TypeError):
                note(*arguments, **keywords)
            return result

        return observed

    return wrapper_of


def _bound(binding: Any, side: str) -> dict[str, Any]:
    """Neither runtime tells what is bound, so it is noted on the binding."""
    noted: dict[str, Any] = vars(binding).setdefault(f"_observed_{side}", {})
    return noted


def _note_array(binding: Any, name: str, arr_on_cpu: Any) -> None:
    _bound(binding, "inputs")[name] = arr_on_cpu


def _note_value(binding: Any, name: str, ortvalue: Any) -> None:
    _bound(binding, "inputs")[name] = ortvalue


def _note_address(
    binding: Any, name: str, device_type: Any, device_id: int, element_type: Any, shape: Any, buffer_ptr: int
) -> None:
    sizes = tuple(shape)

    def array() -> Any:
        if device_type != "cpu":
            raise ValueError(f"It is in the memory of device {device_id}.")
        dtype = np.dtype(_ELEMENT_TYPES[element_type - 1] if isinstance(element_type, int) else element_type)
        memory = (ctypes.c_char * (math.prod(sizes) * dtype.itemsize)).from_address(buffer_ptr)
        return np.frombuffer(memoryview(memory), dtype).reshape(sizes)

    _bound(binding, "inputs")[name] = array


def _note_output(binding: Any, name: str, *_rest: Any, **_keywords: Any) -> None:
    _bound(binding, "outputs")[name] = None


def _note_weights(*_arguments: Any) -> None:
    global _gives_weights  # noqa: PLW0603
    _gives_weights = True


def _given_source(path_or_bytes: Any = None, *_rest: Any, **_keywords: Any) -> Any:
    return path_or_bytes


def _given_feed(*arguments: Any, **keywords: Any) -> Any:
    return arguments[1] if arguments[1:] else keywords.get("input_feed") or keywords["input_dict_ort_values"]


def _returned_outputs(session: Any, results: Any, output_names: Any, *_rest: Any, **_keywords: Any) -> Any:
    return _outputs(session, output_names, results)


def _bound_feed(iobinding: Any, *_rest: Any, **_keywords: Any) -> Any:
    return _bound(iobinding, "inputs")


def _bound_outputs(session: Any, _result: None, iobinding: Any, *_rest: Any, **_keywords: Any) -> Any:
    return _outputs(session, list(_bound(iobinding, "outputs")), iobinding.get_outputs())


def observe(module: Any) -> None:
    """Takes the module that defines either runtime's `InferenceSession`, as soon as it has been imported."""
    if module.__name__.startswith("sardonyx"):
        runtime, options = b"Sardonyx", module.SessionOptions
    else:
        version = getattr(sys.modules["onnxruntime"], "__version__", "")
        runtime, options = f"ONNX Runtime {version}".encode(), module.C.SessionOptions

    session, binding = module.InferenceSession, module.IOBinding
    _wrap(session, "__init__", _loading(runtime, _given_source))
    _wrap(session, "__setstate__", _loading(runtime, lambda state: state.get("_source")))
    _wrap(session, "run", _calling(_given_feed, _returned_outputs))
    _wrap(session, "run_with_ort_values", _calling(_given_feed, _returned_outputs))
    _wrap(session, "run_with_iobinding", _calling(_bound_feed, _bound_outputs))
    _wrap(session, "run_async", _calling_back)
    _wrap(binding, "bind_cpu_input", _noting(_note_array))
    _wrap(binding, "bind_ortvalue_input", _noting(_note_value))
    _wrap(binding, "bind_input", _noting(_note_address))
    _wrap(binding, "bind_output", _noting(_note_output))
    _wrap(binding, "bind_ortvalue_output", _noting(_note_output))
    _wrap(binding, "clear_binding_inputs", _noting(lambda each: _bound(each, "inputs").clear()))
    _wrap(binding, "clear_binding_outputs", _noting(lambda each: _bound(each, "outputs").clear()))
    _wrap(options, "add_initializer", _noting(_note_weights))
    _wrap(options, "add_external_initializers", _noting(_note_weights))
    _wrap(options, "add_external_initializers_from_files_in_memory", _noting(_note_weights))
