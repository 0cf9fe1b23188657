"""Compile each kernel on first use, once for each floating-point dtype."""

import functools
import gc
import inspect
import os
import signal
import threading
import traceback
from annotationlib import Format
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

import numba
import numpy as np
from llvmlite import binding
from numba import types
from numba.core.compiler_lock import global_compiler_lock

from netlet.errors import InputError
from netlet.kernels.cache import KernelCacheFile, get_cache_directory
from netlet.kernels.context import CONTEXT_DTYPE, KernelContext
from netlet.kernels.matrix import (
    Float64Bits,
    Float64Matrix,
    Int32Matrix,
    Int64Matrix,
    Matrix,
    PanelMatrix,
    SourceMatrix,
)
from netlet.kernels.tracing import ViewType, call_kernel, formula

_NUMBA_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}

if hasattr(os, "register_at_fork"):  # a child must not inherit the lock from a thread that is compiling
    _lock = global_compiler_lock
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


def _is_unsafe_to_interrupt(frame: FrameType) -> bool:
    """Return whether an exception raised in `frame` would be lost or would corrupt Numba's state.

    LLVM's callbacks and destructors discard exceptions. An interrupted import or `refresh` leaves Numba's
    registries incomplete.
    """
    module_name = frame.f_globals.get("__name__", "")
    return module_name.startswith(("llvmlite.binding", "importlib")) or frame.f_code.co_name == "refresh"


@contextmanager
def _defer_unsafe_interrupts() -> Iterator[None]:
    """On SIGINT, raise `KeyboardInterrupt` immediately if that is safe, and otherwise when the block ends."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    if not is_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    was_interrupted = False

    def handle_sigint(signal_number: int, frame: FrameType | None) -> None:
        nonlocal was_interrupted
        was_interrupted = True
        if not any(_is_unsafe_to_interrupt(caller) for caller, _ in traceback.walk_stack(frame)):
            raise KeyboardInterrupt

    try:
        signal.signal(signal.SIGINT, handle_sigint)
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if was_interrupted:
            raise KeyboardInterrupt from None


@contextmanager
def _disable_garbage_collection() -> Iterator[None]:
    """Disable the garbage collector in the block. It would take a tenth of the compilation time."""
    was_enabled = gc.isenabled()
    try:
        gc.disable()
        yield
    finally:
        if was_enabled:
            gc.enable()


class Kernel:
    """A lazily compiled function of buffers, whose annotations define its compiled signature.

    Annotations are matched by name, so the types must be imported under their own names.
    In the methods, `dtype` is the element type of the `Matrix` and `PanelMatrix` parameters, and
    `source_dtype`, which defaults to `dtype`, is that of the `SourceMatrix` parameters.
    """

    def __init__(self, function: Callable[..., Any], is_entry_point: bool) -> None:
        self.function = function
        self.is_entry_point = is_entry_point
        self.name = f"{function.__module__}.{function.__name__}"
        signature = inspect.signature(function, annotation_format=Format.STRING)
        self.annotations = [parameter.annotation for parameter in signature.parameters.values()]
        self.return_type = types.int64 if signature.return_annotation == "int" else types.none
        self._compiled: dict[tuple[str, str], Any] = {}

    def _get_symbol(self, dtype: str, source_dtype: str) -> str:
        """Return the linker symbol: the name, followed by the dtypes that the signature depends on."""
        components = [self.name]
        if Matrix.__name__ in self.annotations or PanelMatrix.__name__ in self.annotations:
            components.append(dtype)
        if SourceMatrix.__name__ in self.annotations:
            components.append(source_dtype)
        return ".".join(components)

    def _get_cache_path(self, symbol: str) -> Path:
        return get_cache_directory(Path(inspect.getfile(self.function)).parent) / symbol

    def _find_callees(self) -> list[Kernel]:
        """Return the kernels that the function refers to by a global name."""
        referenced = (self.function.__globals__.get(name) for name in self.function.__code__.co_names)
        return [callee for callee in referenced if isinstance(callee, Kernel)]

    def _build(self, dtype: str, source_dtype: str | None) -> Any:
        """Compile or load the kernel if necessary, and return its address and Numba's compilation result."""
        key = dtype, source_dtype or dtype
        if key not in self._compiled:
            for callee in self._find_callees():  # their symbols must be defined before this kernel is linked
                callee._build(dtype, None)
            with global_compiler_lock, _defer_unsafe_interrupts(), _disable_garbage_collection():
                self._compiled[key] = _compile_kernel(self, self._get_symbol(*key), self._get_signature(*key))
        return self._compiled[key]

    def _get_signature(self, dtype: str, source_dtype: str) -> tuple[types.Type, ...]:
        """Return the Numba type of each parameter."""
        numba_types = {
            Matrix.__name__: ViewType(Matrix, getattr(types, dtype)),
            PanelMatrix.__name__: ViewType(PanelMatrix, getattr(types, dtype)),
            SourceMatrix.__name__: ViewType(Matrix, getattr(types, source_dtype)),
            Int64Matrix.__name__: ViewType(Matrix, types.int64),
            Int32Matrix.__name__: ViewType(Matrix, types.int32),
            Float64Matrix.__name__: ViewType(Matrix, types.float64),
            KernelContext.__name__: numba.from_dtype(CONTEXT_DTYPE),
            Float64Bits.__name__: types.int64,
            int.__name__: types.int64,
        }
        return tuple(numba_types[annotation] for annotation in self.annotations)

    def get_address(self, dtype: str, source_dtype: str | None = None) -> int:
        """Return the address of the machine code, by which a program calls the kernel."""
        return int(self._build(dtype, source_dtype)[0])

    def get_callable(self, dtype: str, source_dtype: str | None = None) -> Callable[..., Any]:
        """Return the Python wrapper of an entry point. It does not check the dtypes of its arrays."""
        return self._build(dtype, source_dtype)[1].entry_point  # type: ignore[no-any-return]

    def __call__(self, *arguments: Any) -> None:
        """Emit a call by symbol from another kernel. Numba would compile a copy into every caller."""
        argument_by_annotation = dict(zip(self.annotations, arguments, strict=True))
        matrix = argument_by_annotation.get(Matrix.__name__, argument_by_annotation.get(PanelMatrix.__name__))
        dtype = str(matrix.data.numba_type.dtype) if matrix else "float32"
        call_kernel(self._get_symbol(dtype, dtype), *arguments)


def kernel(function: Callable[..., Any]) -> Kernel:
    """Declare a kernel that programs and other kernels can call."""
    return formula(Kernel(function, is_entry_point=False))


def entry_point(function: Callable[..., Any]) -> Kernel:
    """Declare a kernel that Python can also call. It releases the GIL, and may return an `int`."""
    return formula(Kernel(function, is_entry_point=True))


@functools.cache
def compile_modules(dtype: np.dtype[Any], *modules: ModuleType) -> None:
    """Compile every kernel of `modules` that is not in the disk cache, so that later models need not wait."""
    for module in modules:
        for member in vars(module).values():
            if isinstance(member, Kernel):
                cache_path = member._get_cache_path(member._get_symbol(dtype.name, dtype.name))
                if not os.path.exists(cache_path):
                    member.get_address(dtype.name)


@functools.cache
def _compile_kernel(kernel: Kernel, symbol: str, signature: tuple[types.Type, ...]) -> tuple[int, Any]:
    """Compile or load `kernel`, define `symbol`, and return the address and Numba's compilation result."""
    if numba.config.DISABLE_JIT:
        raise InputError("NUMBA_DISABLE_JIT is set, but netlet's kernels require JIT compilation: unset it")
    dispatcher = numba.njit(kernel.function, no_cpython_wrapper=not kernel.is_entry_point, **_NUMBA_OPTIONS)
    # The cache key covers only this package's sources. An extension's kernel may depend on any file or
    # global variable, so it is compiled in each process.
    if kernel.function.__module__.startswith(f"{__package__}."):
        dispatcher._cache = KernelCacheFile(kernel._get_cache_path(symbol))
    dispatcher.compile(kernel.return_type(*signature))
    (result,) = dispatcher.overloads.values()
    address = result.library.get_pointer_to_function(result.fndesc.llvm_func_name)
    binding.add_symbol(symbol, address)
    return address, result
