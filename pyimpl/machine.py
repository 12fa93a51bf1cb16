"""What the tree, matching and BART kernels share: bare compilation, and vectors in portable LLVM.

LLVM fits the vectors to the processor at hand. Numba's disk cache misses a change to a function
that another file's kernel calls, so after such an edit delete the callers' `__pycache__`.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from pyimpl.arrays import Floats
from pyimpl.runtime import kernel_with

CACHE_LINE = 64

# Counting references (_nrt) costs as much as a visit to a small tree, and threads queue for it.
# These kernels count none, so they must neither allocate nor return a new array.
bare_kernel = kernel_with(_nrt=False)
# The same, for those that only other kernels call.
inner_kernel = kernel_with(
    _nrt=False, forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True
)

# Passed a bare constant, Numba would compile the callee once more for that very value.
variable: Any = np.int64


def aligned_zeros(*shape: int, dtype: Any = np.float64) -> Floats:
    """Zeros that start on a cache line, so that no vector lies across two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + CACHE_LINE, np.uint8)
    aligned: Floats = memory[-memory.ctypes.data % CACHE_LINE :][:size].view(dtype)
    return aligned.reshape(shape)


class Vectors:
    """In an intrinsic: a contiguous array of `length` numbers, indexed a `vector` at a time."""

    def __init__(self, builder: Any, array: Any, vector: Any) -> None:
        self.builder, self.array, self.length = builder, array, array.nitems
        self._first = builder.bitcast(array.data, vector.as_pointer())

    def __getitem__(self, index: Any) -> Any:
        return self.builder.load(self._address(index), align=2)

    def __setitem__(self, index: Any, value: Any) -> None:
        self.builder.store(value, self._address(index), align=2)

    def view(self, vector: Any) -> "Vectors":
        """The same memory as other vectors, or as scalars."""
        return Vectors(self.builder, self.array, vector)

    def _address(self, index: Any) -> Any:
        at = ir.IntType(64)(index) if isinstance(index, int) else index
        return self.builder.gep(self._first, [at])


def operands(context: Any, builder: Any, signature: Any, arguments: Any, vector: Any) -> list[Any]:
    """The arguments of an intrinsic, with each array as `Vectors`."""
    return [
        Vectors(builder, context.make_array(kind)(context, builder, value), vector)
        if isinstance(kind, types.Array)
        else value
        for kind, value in zip(signature.args, arguments, strict=True)
    ]


def repeat(builder: Any, value: Any, lanes: int) -> Any:
    """A vector with `value` in every lane."""
    blank, index = ir.VectorType(value.type, lanes)(None), ir.IntType(32)
    first = builder.insert_element(blank, value, index(0))
    return builder.shuffle_vector(first, first, ir.VectorType(index, lanes)(None))
