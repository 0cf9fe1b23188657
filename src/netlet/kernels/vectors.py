"""Symbolic machine values, and the LLVM instructions that operate on them.

While a kernel compiles, a `Value` represents a scalar, a pointer or a SIMD vector. Arithmetic on it emits
instructions, so an ordinary Python function of values becomes straight-line machine code (see
`tracing.formula`). No instruction has a fast-math flag: NaN propagates, and operations are not reordered.
"""

import operator
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.datamodel import default_manager
from numba.core.registry import cpu_target
from numba.extending import models, register_model

from netlet.errors import InputError

IS_X86 = binding.get_process_triple().startswith("x86_64")
_IS_ARM = binding.get_process_triple().startswith(("aarch64", "arm64"))
TARGET: tuple[str, str, str] = cpu_target.target_context.codegen().magic_tuple()  # triple, CPU, features


def _detect_native_vector_bits() -> int:
    """Return the width of the registers that LLVM uses to add 16 floats on Numba's target CPU."""
    probe = "define <16 x float> @f(<16 x float> %a) { %b = fadd <16 x float> %a, %a\nret <16 x float> %b }"
    machine = binding.Target.from_triple(TARGET[0]).create_target_machine(TARGET[1], TARGET[2], opt=0)
    assembly = machine.emit_assembly(binding.parse_assembly(probe))
    return 512 if "zmm" in assembly else 256 if "ymm" in assembly else 128


_NATIVE_BITS = _detect_native_vector_bits()
_requested_bits = os.environ.get("NETLET_VECTOR_BITS") or str(_NATIVE_BITS)
if _requested_bits not in ("128", "256", "512"):
    raise InputError(f"NETLET_VECTOR_BITS must be 128, 256 or 512, got {_requested_bits!r}")
VECTOR_BITS = int(_requested_bits)
USES_AVX512 = VECTOR_BITS == _NATIVE_BITS == 512
REGISTER_COUNT = 32 if VECTOR_BITS == 512 or not IS_X86 else 16

# x86 intrinsics for float32, by lane count.
_RSQRT_INTRINSICS = {
    4: "llvm.x86.sse.rsqrt.ps",
    8: "llvm.x86.avx.rsqrt.ps.256",
    16: "llvm.x86.avx512.rsqrt14.ps.512",
}
_PERMUTE_INTRINSICS = {8: "llvm.x86.avx2.permps", 16: "llvm.x86.avx512.permvar.sf.512"}

# Annotations for kernels and formulas. Numba infers the actual types, which mypy cannot follow.
type Vector = Any
type Scalar = Any

current_builder: ContextVar[ir.IRBuilder] = ContextVar("current_builder")


class VectorType(types.Type):  # type: ignore[misc]
    """The Numba type of a SIMD vector."""

    def __init__(self, element_type: types.Type, lane_count: int) -> None:
        self.element_type = element_type
        self.lane_count = lane_count
        super().__init__(f"{element_type}x{lane_count}")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector_type: VectorType) -> None:
        llvm_type = ir.VectorType(get_llvm_type(vector_type.element_type), vector_type.lane_count)
        super().__init__(manager, vector_type, llvm_type)


def get_llvm_type(numba_type: types.Type) -> ir.Type:
    """Return the LLVM type that represents `numba_type`."""
    return default_manager[numba_type].get_value_type()


def get_vector_type(element_type: types.Type) -> VectorType:
    """Return the type of a vector of `element_type` that is VECTOR_BITS wide."""
    return VectorType(element_type, VECTOR_BITS // element_type.bitwidth)


def _get_element_type(numba_type: types.Type) -> types.Type:
    return numba_type.element_type if isinstance(numba_type, VectorType) else numba_type


def _broadcast_type(element_type: types.Type, like: types.Type) -> types.Type:
    """Return a vector type with the lane count of `like`, or `element_type` if `like` is not a vector."""
    return VectorType(element_type, like.lane_count) if isinstance(like, VectorType) else element_type


@dataclass(eq=False)
class Value:
    """An LLVM value with its Numba type. The arithmetic and comparison operators are attached below."""

    numba_type: types.Type
    llvm_value: ir.Value

    @property
    def element_bits(self) -> int:
        """The bit width of a scalar, or of one lane of a vector."""
        return int(_get_element_type(self.numba_type).bitwidth)

    @property
    def is_float(self) -> bool:
        """Whether the value is a floating-point scalar or vector."""
        return isinstance(_get_element_type(self.numba_type), types.Float)

    def __bool__(self) -> bool:
        raise TypeError("a formula cannot branch on a traced value with `if`: use `select` or `if_then`")


def convert(x: Any, numba_type: types.Type) -> Any:
    """Convert a value or a Python number to `numba_type`. A scalar is broadcast to all lanes of a vector."""
    builder = current_builder.get()
    llvm_type = get_llvm_type(numba_type)
    is_vector = isinstance(numba_type, VectorType)
    if not isinstance(x, Value):
        constant = ir.Constant(get_llvm_type(_get_element_type(numba_type)), x)
        if is_vector:
            constant = ir.Constant(llvm_type, [constant] * numba_type.lane_count)
        return Value(numba_type, constant)
    if x.numba_type == numba_type:
        return x
    if is_vector and not isinstance(x.numba_type, VectorType):
        element = convert(x, numba_type.element_type).llvm_value
        vector = Value(numba_type, builder.insert_element(llvm_type(ir.Undefined), element, _make_int32(0)))
        return shuffle(vector, vector, [0] * numba_type.lane_count)

    source, target = _get_element_type(x.numba_type), _get_element_type(numba_type)
    is_signed = getattr(source, "signed", False)
    if isinstance(target, types.Float) and x.is_float:
        cast = builder.fpext if target.bitwidth > source.bitwidth else builder.fptrunc
    elif isinstance(target, types.Float):
        cast = builder.sitofp if is_signed else builder.uitofp
    elif x.is_float:
        cast = builder.fptosi
    elif target.bitwidth < getattr(source, "bitwidth", 1):
        cast = builder.trunc
    else:
        cast = builder.sext if is_signed else builder.zext
    return Value(numba_type, cast(x.llvm_value, llvm_type))


def _promote_operands(*operands: Any) -> list[Any]:
    """Convert all operands to the type of one of them: vectors take precedence, then floats, then the first.

    Python constants never widen the type.
    """
    values = [x for x in operands if isinstance(x, Value)]
    common_type = types.int64
    if values:
        common_type = max(values, key=lambda x: (isinstance(x.numba_type, VectorType), x.is_float)).numba_type
    return [convert(x, common_type) for x in operands]


def _make_int32(number: int) -> ir.Constant:
    return ir.Constant(ir.IntType(32), number)


def _make_arithmetic_method(integer_instruction: str, float_instruction: str) -> Callable[[Any, Any], Value]:
    def emit_instruction(x: Any, y: Any) -> Value:
        x, y = _promote_operands(x, y)
        instruction = getattr(current_builder.get(), float_instruction if x.is_float else integer_instruction)
        return Value(x.numba_type, instruction(x.llvm_value, y.llvm_value))

    return emit_instruction


def _make_comparison_method(symbol: str) -> Callable[[Any, Any], Value]:
    def emit_comparison(x: Any, y: Any) -> Value:
        builder = current_builder.get()
        x, y = _promote_operands(x, y)
        compare_floats = builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered
        compare = compare_floats if x.is_float else builder.icmp_signed
        mask_type = _broadcast_type(types.boolean, x.numba_type)
        return Value(mask_type, compare(symbol, x.llvm_value, y.llvm_value))

    return emit_comparison


def _swap_operands(method: Callable[[Any, Any], Value]) -> Callable[[Any, Any], Value]:
    return lambda x, y: method(y, x)


def _negate(x: Value) -> Value:
    return Value(x.numba_type, current_builder.get().fneg(x.llvm_value))


# The LLVM instruction of each operator, for integers and for floats. Note that // and >> are unsigned.
_ARITHMETIC_INSTRUCTIONS = {
    "add": ("add", "fadd"),
    "sub": ("sub", "fsub"),
    "mul": ("mul", "fmul"),
    "truediv": ("", "fdiv"),
    "floordiv": ("udiv", ""),
    "and": ("and_", ""),
    "or": ("or_", ""),
    "xor": ("xor", ""),
    "lshift": ("shl", ""),
    "rshift": ("lshr", ""),
}
_COMPARISON_SYMBOLS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
for _name, _instructions in _ARITHMETIC_INSTRUCTIONS.items():
    setattr(Value, f"__{_name}__", _make_arithmetic_method(*_instructions))
    setattr(Value, f"__r{_name}__", _swap_operands(_make_arithmetic_method(*_instructions)))
for _name, _symbol in _COMPARISON_SYMBOLS.items():
    setattr(Value, f"__{_name}__", _make_comparison_method(_symbol))
setattr(Value, "__neg__", _negate)  # noqa: B010
OPERATORS = [
    getattr(operator, f"__{name}__")
    for name in (*_ARITHMETIC_INSTRUCTIONS, *_COMPARISON_SYMBOLS, "neg", "iadd", "isub", "imul")
]


def call_function(name: str, return_type: types.Type | None, *arguments: Value) -> Any:
    """Emit a call to an LLVM intrinsic, or to a C function that is loaded in the process."""
    builder = current_builder.get()
    llvm_arguments = [x.llvm_value for x in arguments]
    llvm_return_type = get_llvm_type(return_type) if return_type else ir.VoidType()
    signature = ir.FunctionType(llvm_return_type, [x.type for x in llvm_arguments])
    result = builder.call(cgutils.get_or_insert_function(builder.module, signature, name), llvm_arguments)
    return Value(return_type, result) if return_type else None


def _get_type_suffix(x: Value) -> str:
    """Return the suffix that names the type of x in an overloaded intrinsic, such as "v8f32"."""
    vector_prefix = f"v{x.numba_type.lane_count}" if isinstance(x.numba_type, VectorType) else ""
    return f"{vector_prefix}{'f' if x.is_float else 'i'}{x.element_bits}"


def fma(x: Vector, y: Vector, z: Vector) -> Vector:
    """Return x * y + z, with a single rounding if the CPU has a fused multiply-add."""
    x, y, z = _promote_operands(x, y, z)
    return call_function(f"llvm.fmuladd.{_get_type_suffix(x)}", x.numba_type, x, y, z)


def sqrt(x: Vector) -> Vector:
    """Return the square root of each lane."""
    return call_function(f"llvm.sqrt.{_get_type_suffix(x)}", x.numba_type, x)


def add_twice_sqrt(x: Vector, addend: Vector) -> Vector:
    """Return 2 √x + addend for x >= 0, to within a few ULP. For float32 on x86, it avoids the divider."""
    lane_count = x.numba_type.lane_count
    is_supported = IS_X86 and x.element_bits == 32 and VECTOR_BITS <= _NATIVE_BITS
    if not (is_supported and lane_count in _RSQRT_INTRINSICS):
        return fma(sqrt(x), 2.0, addend)
    x = clamp_min(x, 1e-37)
    mask_arguments = [x, convert(-1, types.int16)] if lane_count == 16 else []
    inverse_root = call_function(_RSQRT_INTRINSICS[lane_count], x.numba_type, x, *mask_arguments)
    root = x * inverse_root
    return fma(fma(-root, inverse_root, 3.0), root, addend)  # one step of Newton's method


def select(condition: Vector, x: Vector, y: Vector) -> Vector:
    """Return x where `condition` is true and y elsewhere, without branching."""
    x, y = _promote_operands(x, y)
    return Value(x.numba_type, current_builder.get().select(condition.llvm_value, x.llvm_value, y.llvm_value))


def clamp_min(x: Vector, lower_bound: Vector) -> Vector:
    """Return max(x, lower_bound). A NaN in x is preserved."""
    return select(x < lower_bound, lower_bound, x)


def clamp_max(x: Vector, upper_bound: Vector) -> Vector:
    """Return min(x, upper_bound). A NaN in x is preserved."""
    return select(x > upper_bound, upper_bound, x)


def splat(x: Scalar, like: Vector) -> Vector:
    """Return a vector of the same type as `like`, with x in every lane."""
    return convert(x, like.numba_type)


def reinterpret(x: Vector) -> Vector:
    """Bit-cast floats to integers of the same width, or integers to floats."""
    element_type = getattr(types, f"{'int' if x.is_float else 'float'}{x.element_bits}")
    result_type = _broadcast_type(element_type, x.numba_type)
    return Value(result_type, current_builder.get().bitcast(x.llvm_value, get_llvm_type(result_type)))


def make_lane_indices(lane_count: int) -> Vector:
    """Return the int32 vector 0, 1, ..., lane_count - 1."""
    vector_type = VectorType(types.int32, lane_count)
    indices = [_make_int32(lane) for lane in range(lane_count)]
    return Value(vector_type, ir.Constant(get_llvm_type(vector_type), indices))


def shuffle(x: Vector, y: Vector, indices: Sequence[int]) -> Vector:
    """Return the lanes at `indices` of the concatenation of x and y."""
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(indices)), [_make_int32(lane) for lane in indices])
    result_type = VectorType(x.numba_type.element_type, len(indices))
    return Value(result_type, current_builder.get().shuffle_vector(x.llvm_value, y.llvm_value, mask))


def pin_to_register(x: Vector) -> Vector:
    """Return x through an optimization barrier, so that LLVM does not recompute a subvector. x86 only."""
    signature = ir.FunctionType(x.llvm_value.type, [x.llvm_value.type])
    result = current_builder.get().asm(signature, "", "=v,0", [x.llvm_value], side_effect=False)
    return Value(x.numba_type, result)


def sum_lanes(x: Vector) -> Scalar:
    """Return the sum of the lanes, computed by repeatedly adding the two halves of the vector."""
    while (half := x.numba_type.lane_count // 2) > 0:
        x = shuffle(x, x, range(half)) + shuffle(x, x, range(half, 2 * half))
    return Value(
        x.numba_type.element_type, current_builder.get().extract_element(x.llvm_value, _make_int32(0))
    )


def pack_mask(condition: Vector) -> Scalar:
    """Return an int64 in which bit k is set if lane k of `condition` is true."""
    builder = current_builder.get()
    bits = builder.bitcast(condition.llvm_value, ir.IntType(condition.numba_type.lane_count))
    return Value(types.int64, builder.zext(bits, ir.IntType(64)))


def count_set_bits(bits: Scalar) -> Scalar:
    """Return the population count of an int64."""
    return call_function("llvm.ctpop.i64", bits.numba_type, bits)


def count_trailing_zeros(bits: Scalar) -> Scalar:
    """Return the index of the lowest set bit of an int64, which must not be 0."""
    return call_function("llvm.cttz.i64", bits.numba_type, bits, convert(True, types.boolean))


# Memory


def advance_pointer(pointer: Value, offset: Any) -> Value:
    """Return the pointer that is `offset` elements after `pointer`."""
    index = convert(offset, types.int64).llvm_value
    return Value(pointer.numba_type, current_builder.get().gep(pointer.llvm_value, [index]))


def _cast_pointer(pointee_type: types.Type, pointer: Value) -> Value:
    result = current_builder.get().bitcast(pointer.llvm_value, get_llvm_type(pointee_type).as_pointer())
    return Value(types.CPointer(pointee_type), result)


def _make_prefix_mask(count: Any, lane_count: int) -> Any:
    """Return a mask that is true in the first `count` lanes."""
    return make_lane_indices(lane_count) < clamp_max(count, lane_count)


def load(pointer: Value, lane_count: int | None = None, count: Any = None) -> Any:
    """Load a scalar, or a vector of `lane_count` lanes. Lanes from `count` on are not read, and are 0."""
    element_type = pointer.numba_type.dtype
    result_type = element_type if lane_count is None else VectorType(element_type, lane_count)
    alignment = element_type.bitwidth // 8
    pointer = _cast_pointer(result_type, pointer)
    if count is None:
        return Value(result_type, current_builder.get().load(pointer.llvm_value, align=alignment))
    zero = convert(0, result_type)
    mask = _make_prefix_mask(count, result_type.lane_count)
    intrinsic = f"llvm.masked.load.{_get_type_suffix(zero)}.p0"
    return call_function(intrinsic, result_type, pointer, convert(alignment, types.int32), mask, zero)


def store(pointer: Value, x: Any, count: Any = None) -> None:
    """Store a scalar or a vector, converted to the pointer's type. Lanes from `count` on are not written."""
    x = convert(x, _broadcast_type(pointer.numba_type.dtype, getattr(x, "numba_type", None)))
    alignment = x.element_bits // 8
    pointer = _cast_pointer(x.numba_type, pointer)
    if count is None:
        current_builder.get().store(x.llvm_value, pointer.llvm_value, align=alignment)
    else:
        mask = _make_prefix_mask(count, x.numba_type.lane_count)
        intrinsic = f"llvm.masked.store.{_get_type_suffix(x)}.p0"
        call_function(intrinsic, None, x, pointer, convert(alignment, types.int32), mask)


def gather_from_quad(pointer: Value, index: Vector) -> Vector:
    """Return pointer[index] in each lane, for indices from 0 to 3. Other indices give unspecified values."""
    result_type = VectorType(pointer.numba_type.dtype, index.numba_type.lane_count)
    if IS_X86 and index.element_bits == 32 and 128 < VECTOR_BITS <= _NATIVE_BITS:
        quad = load(pointer, 4)
        if VECTOR_BITS == 256:  # at this width, a shuffle across the 128-bit halves is slow
            repeated = shuffle(quad, quad, [0, 1, 2, 3] * 2)
            return call_function("llvm.x86.avx.vpermilvar.ps.256", result_type, repeated, index)
        widened = shuffle(quad, splat(0.0, quad), [min(lane, 4) for lane in range(result_type.lane_count)])
        return call_function(_PERMUTE_INTRINSICS[result_type.lane_count], result_type, widened, index)
    x0, x1, x2, x3 = (convert(load(advance_pointer(pointer, offset)), result_type) for offset in range(4))
    is_odd = (index & 1) != 0
    return select((index & 2) != 0, select(is_odd, x3, x2), select(is_odd, x1, x0))


def get_address(pointer: Value) -> Scalar:
    """Return a pointer as an int64."""
    return Value(types.int64, current_builder.get().ptrtoint(pointer.llvm_value, ir.IntType(64)))


def cast_address(address: Scalar, numba_type: types.Type) -> Value:
    """Return an integer address as a value of `numba_type`, which is a pointer or a record type."""
    return Value(numba_type, current_builder.get().inttoptr(address.llvm_value, get_llvm_type(numba_type)))


def prefetch(address: Scalar) -> None:
    """Prefetch the cache line at `address`, which need not be valid."""
    read_access, max_locality, data_cache = (convert(flag, types.int32) for flag in (0, 3, 1))
    pointer = cast_address(address, types.CPointer(types.uint8))
    call_function("llvm.prefetch.p0", None, pointer, read_access, max_locality, data_cache)


def make_constant_array(numbers: Sequence[float], element_type: types.Type) -> Value:
    """Return a pointer to a read-only global array of `numbers`."""
    builder = current_builder.get()
    pointer_type = types.CPointer(element_type)
    array = ir.Constant(ir.ArrayType(get_llvm_type(element_type), len(numbers)), list(numbers))
    variable = cgutils.global_constant(builder, builder.module.get_unique_name("constants"), array)
    variable.align = 64
    return Value(pointer_type, builder.bitcast(variable, get_llvm_type(pointer_type)))


# Threads


def load_acquire(pointer: Value) -> Scalar:
    """Load an int64 atomically, with acquire ordering."""
    result = current_builder.get().load_atomic(pointer.llvm_value, "acquire", 8)
    return Value(pointer.numba_type.dtype, result)


def store_release(pointer: Value, x: Value) -> None:
    """Store an int64 atomically, with release ordering."""
    current_builder.get().store_atomic(x.llvm_value, pointer.llvm_value, "release", 8)


def compare_and_swap(pointer: Value, expected: Value, desired: Value) -> Scalar:
    """Replace `expected` by `desired` atomically, and return whether this thread made the change."""
    builder = current_builder.get()
    result = builder.cmpxchg(
        pointer.llvm_value, expected.llvm_value, desired.llvm_value, "acq_rel", "acquire"
    )
    return Value(types.boolean, builder.extract_value(result, 1))


def pause() -> None:
    """Emit the CPU's spin-wait hint."""
    if IS_X86:
        call_function("llvm.x86.sse2.pause", None)
    elif _IS_ARM:  # ARM's `yield` takes no time, and the callers count spins to measure a wait
        call_function("llvm.aarch64.isb", None, convert(15, types.int32))


def swap_float_mode(mode: Scalar) -> Scalar:
    """Set this thread's MXCSR register to `mode`, and return its previous value. A no-op except on x86."""
    if not IS_X86:
        return mode
    pointer = Value(types.CPointer(types.int32), cgutils.alloca_once(current_builder.get(), ir.IntType(32)))
    call_function("llvm.x86.sse.stmxcsr", None, _cast_pointer(types.uint8, pointer))
    previous_mode = load(pointer)
    store(pointer, mode)
    call_function("llvm.x86.sse.ldmxcsr", None, _cast_pointer(types.uint8, pointer))
    return convert(previous_mode, types.int64)


# Control flow


@contextmanager
def if_then(condition: Any) -> Iterator[None]:
    """Emit a block that runs only if the scalar `condition` is true. Its values are not valid after it."""
    with current_builder.get().if_then(condition.llvm_value):
        yield


def switch(index: Any, cases: Sequence[Callable[[], Sequence[Value] | None]]) -> tuple[Any, ...]:
    """Emit a branch to `cases[index]`, and return its values. An index out of range selects the last case."""
    builder = current_builder.get()
    case_blocks = [builder.append_basic_block() for _ in cases]
    exit_block = builder.append_basic_block()
    index = convert(index, types.int64)
    instruction = builder.switch(index.llvm_value, case_blocks[-1])
    case_results = []
    for case_index, (block, emit_case) in enumerate(zip(case_blocks, cases, strict=True)):
        instruction.add_case(index.llvm_value.type(case_index), block)
        builder.position_at_end(block)
        case_results.append([(x, builder.block) for x in emit_case() or ()])
        builder.branch(exit_block)
    builder.position_at_end(exit_block)
    return tuple(_make_phi(*incoming) for incoming in zip(*case_results, strict=True))


def repeat(count: Any, state: Sequence[Value], body: Callable[..., Sequence[Value]]) -> list[Any]:
    """Emit `for _ in range(count): state = body(*state)` for count >= 1, and return the final state.

    The state stays in registers, and must consist of `Value`s. Callers write `n * 0` for an integer zero.
    """
    builder = current_builder.get()
    entry_block = builder.block
    loop_block, exit_block = builder.append_basic_block(), builder.append_basic_block()
    builder.branch(loop_block)
    builder.position_at_end(loop_block)
    phis = [_make_phi((x, entry_block)) for x in (count, *state)]
    remaining, *current_state = phis
    remaining = remaining - 1
    next_state = [*body(*current_state)]
    for phi, value in zip(phis, (remaining, *next_state), strict=True):
        phi.llvm_value.add_incoming(value.llvm_value, builder.block)
    back_edge = builder.cbranch((remaining != 0).llvm_value, loop_block, exit_block)
    back_edge.set_metadata("llvm.loop", _make_no_unroll_metadata(builder.module))
    builder.position_at_end(exit_block)
    return next_state


def repeat_while_any(
    x: Vector, mask: Vector, body: Callable[[Vector, Vector], tuple[Vector, Vector]]
) -> Vector:
    """Emit a do-while loop of `x, mask = body(x, mask)` that ends when no lane of `mask` is true."""
    builder = current_builder.get()
    entry_block = builder.block
    loop_block, exit_block = builder.append_basic_block(), builder.append_basic_block()
    builder.branch(loop_block)
    builder.position_at_end(loop_block)
    phis = _make_phi((x, entry_block)), _make_phi((mask, entry_block))
    x, mask = body(*phis)
    for phi, value in zip(phis, (x, mask), strict=True):
        phi.llvm_value.add_incoming(value.llvm_value, builder.block)
    bits = builder.bitcast(mask.llvm_value, ir.IntType(mask.numba_type.lane_count))
    builder.cbranch(builder.icmp_unsigned("!=", bits, bits.type(0)), loop_block, exit_block)
    builder.position_at_end(exit_block)
    return x


def _make_phi(*incoming: tuple[Value, ir.Block]) -> Any:
    """Return a phi node of the (value, predecessor block) pairs."""
    first_value, _ = incoming[0]
    phi = current_builder.get().phi(first_value.llvm_value.type)
    for x, block in incoming:
        phi.add_incoming(x.llvm_value, block)
    return Value(first_value.numba_type, phi)


def _make_no_unroll_metadata(module: ir.Module) -> ir.MDValue:
    """Return loop metadata that disables unrolling, which slows compilation and gains nothing here."""
    node = ir.MDValue(module, [], name=str(len(module.metadata)))
    node.operands = (node, module.add_metadata(["llvm.loop.unroll.disable"]))  # it must list itself first
    return node
