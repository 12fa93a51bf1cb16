"""Hand independent pieces of work to joblib, or to a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, Literal, TypeVar

import joblib

from pyimpl.extras import require
from pyimpl.runtime import single_threaded_blas

Shared = TypeVar("Shared")
Piece = TypeVar("Piece")
Value = TypeVar("Value")


def distribute(
    function: Callable[[Shared, Piece], Value],
    shared: Shared,
    pieces: Sequence[Piece],
    n_workers: int,
    client: Any,
    prefer: Literal["threads", "processes"],
) -> Iterator[tuple[Piece, Value]]:
    """Each piece with `function(shared, piece)`, in the order in which they finish."""
    if client is not None:
        return _on_dask(function, shared, pieces, client)
    parallel = joblib.Parallel(n_workers, prefer=prefer, return_as="generator_unordered")
    return iter(parallel(joblib.delayed(_run)(function, shared, piece) for piece in pieces))


def _on_dask(
    function: Callable[[Shared, Piece], Value], shared: Shared, pieces: Sequence[Piece], client: Any
) -> Iterator[tuple[Piece, Value]]:
    distributed = require("distributed", "dask", "A cluster")
    with ExitStack() as stack:
        if isinstance(client, str):
            client = stack.enter_context(distributed.Client(client, set_as_default=False))
        # As a task, not scattered, so that the scheduler can rebuild it when a worker dies.
        # Inside partials, because Dask would search plain arguments for tasks of its own.
        held = client.submit(partial(_same, shared), pure=False)
        futures = [
            client.submit(partial(_run, function, piece=piece), held, pure=False)
            for piece in pieces
        ]
        stack.callback(client.cancel, futures)
        for future in distributed.as_completed(futures, loop=client.loop):
            yield future.result()


def _run(
    function: Callable[[Shared, Piece], Value], shared: Shared, piece: Piece
) -> tuple[Piece, Value]:
    with single_threaded_blas():
        return piece, function(shared, piece)


def _same(value: Value) -> Value:
    return value
