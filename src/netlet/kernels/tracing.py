"""The Numba extension that lets kernels call formulas, use views, and call other kernels.

A formula is a Python function of `vectors.Value`s. It is traced: it runs while a kernel compiles, and emits
instructions. A view is a dataclass of a pointer and integers, such as `Matrix`.
"""

import dataclasses
import functools
import inspect
import operator
from collections.abc import Callable, Sequence
from typing import Any, dataclass_transform

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_builtin, lower_getattr_generic
from numba.core.typing import signature, templates
from numba.extending import NativeValue, models, register_model, unbox

from netlet.kernels import vectors
from netlet.kernels.vectors import Value, VectorType, convert, current_builder, get_llvm_type

_INT64 = ir.IntType(64)


class ViewType(types.Type):  # type: ignore[misc]
    """The Numba type of a `view` class with a specific element type."""

    def __init__(self, view_class: Any, element_type: types.Type) -> None:
        self.view_class = view_class
        self.element_type = element_type
        super().__init__(f"{view_class.__name__}[{element_type}]")

    @property
    def members(self) -> list[tuple[str, types.Type]]:
        """The name and the Numba type of each field: first the pointer, and then the integers."""
        pointer_name, *integer_names = (field.name for field in dataclasses.fields(self.view_class))
        integer_members = [(name, types.int64) for name in integer_names]
        return [(pointer_name, types.CPointer(self.element_type)), *integer_members]


@register_model(ViewType)
class _ViewModel(models.StructModel):  # type: ignore[misc]
    """The data model of a view. It is passed by reference, so that every argument is one machine word."""

    def __init__(self, manager: Any, view_type: ViewType) -> None:
        super().__init__(manager, view_type, view_type.members)

    def get_argument_type(self) -> ir.Type:
        return self.get_value_type().as_pointer()

    def as_argument(self, builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
        return cgutils.alloca_once_value(builder, value)

    def from_argument(self, builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
        return builder.load(value)


def _unpack_argument(numba_type: types.Type, value: ir.Value) -> Any:
    """Convert a Numba value to the argument of a formula: a view, a slice, a tuple or a `Value`."""
    numba_type = types.unliteral(numba_type)
    extract_member = functools.partial(current_builder.get().extract_value, value)
    if isinstance(numba_type, ViewType):
        members = [
            Value(member_type, extract_member(i)) for i, (_, member_type) in enumerate(numba_type.members)
        ]
        return numba_type.view_class(*members)
    if isinstance(numba_type, types.SliceType):
        return slice(Value(types.int64, extract_member(0)), Value(types.int64, extract_member(1)))
    if isinstance(numba_type, types.BaseTuple):
        return tuple(
            _unpack_argument(member_type, extract_member(i)) for i, member_type in enumerate(numba_type)
        )
    return Value(numba_type, value)


def _pack_value(x: Any) -> Value:
    """Convert a view, a tuple, an `int` or None to a single `Value` that Numba can use."""
    if isinstance(x, Value):
        return x
    if x is None:
        return Value(types.none, get_llvm_type(types.none)(None))
    if isinstance(x, int):
        return Value(types.int64, _INT64(x))
    members = [_pack_value(member) for member in (x if isinstance(x, tuple) else vars(x).values())]
    if isinstance(x, tuple):
        numba_type = types.BaseTuple.from_types([member.numba_type for member in members])
    else:
        numba_type = ViewType(type(x), x.data.numba_type.dtype)
    packed = get_llvm_type(numba_type)(ir.Undefined)
    for i, member in enumerate(members):
        packed = current_builder.get().insert_value(packed, member.llvm_value, i)
    return Value(numba_type, packed)


def _trace_function(
    function: Any, builder: ir.IRBuilder, argument_types: Sequence[types.Type], arguments: Sequence[ir.Value]
) -> Value:
    """Run `function` on symbolic arguments, so that it emits its instructions through `builder`."""
    current_builder.set(builder)
    return _pack_value(function(*map(_unpack_argument, argument_types, arguments, strict=True)))


@functools.cache
def _infer_return_type(function: Any, *argument_types: types.Type) -> types.Type:
    """Return the result type of `function`, by tracing it into a temporary module unless it returns None."""
    if inspect.isfunction(function) and function.__annotations__.get("return") == "None":
        return types.none
    function_type = ir.FunctionType(ir.VoidType(), map(get_llvm_type, argument_types))
    probe = ir.Function(ir.Module(), function_type, "probe")
    builder = ir.IRBuilder(probe.append_basic_block())
    return _trace_function(function, builder, argument_types, probe.args).numba_type


def _register_function(function: Any, *patterns: tuple[Any, ...], required_type: Any = object) -> None:
    """Make Numba trace `function` at each call that has an argument of `required_type`.

    Each of `patterns` is a tuple of argument types for which the lowering is registered.
    """

    class Template(templates.AbstractTemplate):  # type: ignore[misc]
        key = staticmethod(function)

        def generic(self, argument_types: Any, keywords: Any) -> Any:
            argument_types = [*map(types.unliteral, argument_types)]
            if required_type is object or any(isinstance(x, required_type) for x in argument_types):
                return signature(_infer_return_type(function, *argument_types), *argument_types)
            return None

    def lower_call(context: Any, builder: ir.IRBuilder, call_signature: Any, arguments: Any) -> ir.Value:
        return _trace_function(function, builder, call_signature.args, arguments).llvm_value

    templates.infer_global(function, types.Function(Template))
    for pattern in patterns:
        lower_builtin(function, *pattern)(lower_call)


def formula[Function: Callable[..., Any]](function: Function) -> Function:
    """Make a function of `Value`s callable from kernels.

    It runs while the kernel compiles, so its Python loops are unrolled and its calls are inlined. Numba does
    no type inference inside it, which keeps compilation fast.
    """
    _register_function(function, (types.VarArg(types.Any),))
    return function


formula(vectors.fma)
formula(vectors.sqrt)
formula(vectors.select)
formula(vectors.clamp_min)
formula(vectors.clamp_max)
formula(vectors.sum_lanes)
formula(vectors.reinterpret)
formula(vectors.swap_float_mode)

_OPERAND_PATTERNS = [
    (VectorType,),
    (VectorType, VectorType),
    (VectorType, types.Number),
    (types.Number, VectorType),
]
for _operator in vectors.OPERATORS:
    _register_function(_operator, *_OPERAND_PATTERNS, required_type=VectorType)
_register_function(operator.getitem, (ViewType, types.Any), required_type=ViewType)
_register_function(operator.setitem, (ViewType, types.Any, types.Any), required_type=ViewType)


@dataclass_transform()
def view[Class: type](cls: Class) -> Class:
    """Make a class with a `data` pointer and integer fields usable in kernels, with formulas as methods."""
    for name, method in inspect.getmembers(cls, inspect.isfunction):
        if not name.startswith("_"):
            formula(method)
    dataclasses.dataclass(eq=False)(cls)
    return cls


@templates.infer_getattr
class _ViewAttributes(templates.AttributeTemplate):  # type: ignore[misc]
    """The typing of the fields, properties and methods of views."""

    key = ViewType

    def generic_resolve(self, view_type: ViewType, name: str) -> types.Type:
        method = getattr(view_type.view_class, name, None)
        if inspect.isfunction(method):
            return types.BoundFunction(_make_method_template(method), view_type)
        return _infer_return_type(operator.attrgetter(name), view_type)


@functools.cache
def _make_method_template(method: Any) -> type:
    """Return the Numba typing template for a method of a view."""

    class Template(templates.AbstractTemplate):  # type: ignore[misc]
        key = staticmethod(method)

        def generic(self, argument_types: Any, keywords: Any) -> Any:
            argument_types = [*map(types.unliteral, argument_types)]
            return_type = _infer_return_type(method, self.this, *argument_types)
            return signature(return_type, *argument_types, recvr=self.this)

    return Template


@lower_getattr_generic(ViewType)  # type: ignore[untyped-decorator]
def _lower_attribute(
    context: Any, builder: ir.IRBuilder, view_type: ViewType, value: ir.Value, name: str
) -> ir.Value:
    return _trace_function(operator.attrgetter(name), builder, [view_type], [value]).llvm_value


@unbox(ViewType)  # type: ignore[untyped-decorator]
def _unbox_matrix(view_type: ViewType, array: ir.Value, unbox_context: Any) -> NativeValue:
    """Convert a 2-D NumPy array that Python passes to an entry point into a `Matrix`.

    If a stride is not a multiple of the element size, as in a field of a packed record, it gets no rows.
    """
    builder, context = unbox_context.builder, unbox_context.context
    array_type = types.Array(view_type.element_type, 2, "A")
    native_array = unbox_context.unbox(array_type, array)
    fields = context.make_array(array_type)(context, builder, native_array.value)
    shape, byte_strides = (cgutils.unpack_tuple(builder, field) for field in (fields.shape, fields.strides))
    element_bytes = view_type.element_type.bitwidth // 8
    misalignment = builder.and_(builder.or_(*byte_strides), _INT64(element_bytes - 1))
    row_count = builder.select(cgutils.is_null(builder, misalignment), shape[0], _INT64(0))
    strides = [builder.sdiv(stride, _INT64(element_bytes)) for stride in byte_strides]
    matrix = cgutils.pack_struct(builder, [fields.data, row_count, shape[1], *strides])
    return NativeValue(matrix, native_array.is_error)


def call_kernel(target: str | Value, *arguments: Any) -> None:
    """Emit a call to a compiled kernel, by symbol or by address. The callee is not inlined."""
    builder = current_builder.get()
    words = []
    for x in map(_pack_value, arguments):
        is_view = isinstance(x.numba_type, ViewType)
        word = cgutils.alloca_once_value(builder, x.llvm_value) if is_view else x.llvm_value
        is_pointer = isinstance(word.type, ir.PointerType)
        words.append(builder.ptrtoint(word, _INT64) if is_pointer else convert(x, types.int64).llvm_value)
    # Numba's calling convention starts with pointers for a result and an exception. Neither is read here.
    unused = builder.ptrtoint(cgutils.alloca_once(builder, _INT64), _INT64)
    function_type = ir.FunctionType(ir.IntType(32), [_INT64] * (2 + len(words)))
    if isinstance(target, str):
        function = cgutils.get_or_insert_function(builder.module, function_type, target)
    else:
        function = builder.inttoptr(target.llvm_value, function_type.as_pointer())
    builder.call(function, [unused, unused, *words])


@formula
def store_view(address: Any, x: Any) -> None:
    """Overwrite the view descriptor at `address` with the view x."""
    builder = current_builder.get()
    packed = _pack_value(x).llvm_value
    builder.store(packed, builder.inttoptr(address.llvm_value, packed.type.as_pointer()))
