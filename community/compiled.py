"""The decorators that compile kernels with Numba, and prefetching."""

from collections.abc import Callable
from typing import Any, cast

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from kithrec.community.arrays import Floats
from kithrec.community.kernel_cache import enable_cache

# Sums may be reordered so that they vectorise. NaN and infinity keep their meaning.
FAST_MATH = {"reassoc", "contract", "arcp", "nsz", "afn"}
FLOATS_PER_CACHE_LINE = 16


def _compile[Function: Callable[..., object]](function: Function, **options: bool) -> Function:
    dispatcher = numba.njit(
        nogil=True, fastmath=FAST_MATH, error_model="numpy", forceinline=True, no_cfunc_wrapper=True, **options
    )(function)
    enable_cache(dispatcher)
    return cast(Function, dispatcher)


def kernel[Function: Callable[..., object]](function: Function) -> Function:
    """Compile on first use and cache on disk."""
    return _compile(function, _nrt=True)


def leaf_kernel[Function: Callable[..., object]](function: Function) -> Function:
    """A kernel without reference counting, whose atomic operations can cost more than a short function's work.

    It must not allocate or return an array, nor call a kernel that does.
    """
    return _compile(function, _nrt=False)


def _define_prefetch(typing_context: Any, array: Any, index: Any) -> tuple[Any, Any]:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        view = context.make_array(array)(context, builder, arguments[0])
        row = context.cast(builder, arguments[1], index, numba.intp)
        offset = builder.mul(row, builder.extract_value(view.strides, 0))
        address = builder.gep(builder.bitcast(view.data, cgutils.voidptr_t), [offset])
        function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        llvm_prefetch = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], function_type)
        builder.call(llvm_prefetch, [address, *map(cgutils.int32_t, (0, 3, 1))])  # read, high locality, data cache

    return numba.void(array, index), generate_code


# In a kernel, `prefetch(array, i)` starts loading the cache line at array[i]. A request reads scattered rows, and
# prefetching them all overlaps the cache misses. An index out of range is safe.
prefetch: Callable[[NDArray[Any], int], None] = intrinsic(_define_prefetch)


@leaf_kernel
def prefetch_row(table: Floats, row: int) -> None:
    flat = table.reshape(-1)
    for k in range(0, table.shape[1] + FLOATS_PER_CACHE_LINE - 1, FLOATS_PER_CACHE_LINE):
        prefetch(flat, row * table.shape[1] + k)
