"""How work runs: compiled kernels, threads and the progress bar."""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from numbers import Integral
from time import monotonic
from typing import Any, Self, TypeVar, cast

from threadpoolctl import ThreadpoolController

from pyimpl.errors import InputError

Function = TypeVar("Function", bound=Callable[..., Any])
Item = TypeVar("Item")
Value = TypeVar("Value")

QUIET_SECONDS = 2.0


def kernel_with(**options: Any) -> Callable[[Function], Function]:
    """`kernel` with further options of Numba's, such as `fastmath` or `inline`."""
    import numba

    decorator = numba.njit(cache=True, nogil=True, error_model="numpy", **options)
    return cast("Callable[[Function], Function]", decorator)


def kernel(function: Function) -> Function:
    """Compile once, cache on disk and release the GIL, so that plain threads run it in parallel.

    Numba's own thread pools are avoided: none is safe both after a fork and from several threads.
    """
    return kernel_with()(function)


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  # loads SciPy's own BLAS, so that the controller sees it

    return ThreadpoolController().select(user_api="blas")


_blas_lock, _blas_limit, _blas_holders = threading.Lock(), ExitStack(), [0]


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Leave all parallelism to `Runtime`, so that `n_jobs` holds and never changes a result.

    The limit is process-wide, so the last of several concurrent fits lifts it.
    """
    with _blas_lock:
        if not _blas_holders[0]:
            _blas_limit.enter_context(_blas().limit(limits=1))
        _blas_holders[0] += 1
    try:
        yield
    finally:
        with _blas_lock:
            _blas_holders[0] -= 1
            if not _blas_holders[0]:
                _blas_limit.close()


@dataclass(frozen=True)
class Runtime:
    """The threads and the Dask cluster that a fit may use, and whether it shows progress.

    With `progress=None` it does so on long work in a terminal or notebook.
    """

    n_jobs: int = 1
    progress: bool | None = False
    client: Any = None

    @classmethod
    def of(cls, n_jobs: int | None, progress: bool | None = False, client: Any = None) -> Self:
        """The runtime that a user's arguments ask for."""
        if n_jobs is None or n_jobs == -1:
            from joblib import cpu_count  # which knows a container's limit

            n_jobs = cpu_count()
        if isinstance(n_jobs, bool) or not isinstance(n_jobs, Integral) or n_jobs < 1:
            raise InputError(f"n_jobs must be at least 1, or None for every core; got {n_jobs!r}.")
        if not (client is None or isinstance(client, str) or hasattr(client, "scheduler_info")):
            raise InputError(
                f"client must be a Dask client or a scheduler's address; got {client!r}."
            )
        return cls(int(n_jobs), progress, client)

    def map(
        self, function: Callable[[Item], Value], items: Sequence[Item], label: str | None = None
    ) -> list[Value]:
        """Apply `function` on threads, in order. Ctrl-C cancels the items not yet started."""
        if self.n_jobs == 1 or len(items) <= 1:
            return self.collect(map(function, items), len(items), label)
        pool = ThreadPoolExecutor(min(self.n_jobs, len(items)))
        try:
            return self.collect(pool.map(function, items), len(items), label)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def collect(self, values: Iterable[Value], total: int, label: str | None) -> list[Value]:
        """Gather `values` as they come, under a progress bar if the work has a `label`."""
        in_notebook = "ipykernel" in sys.modules
        watched = in_notebook or sys.stderr.isatty()
        if label is None or not (watched if self.progress is None else self.progress):
            return list(values)
        from rich.console import Console
        from rich.progress import Progress

        # A notebook redraws a line as a terminal does; Rich's own view there needs ipywidgets.
        console = Console(stderr=True, force_jupyter=False, force_terminal=in_notebook or None)
        bar = Progress(console=console, transient=self.progress is None, redirect_stdout=False)
        task = bar.add_task(label, total=total)
        show_from = monotonic() + (0 if self.progress else QUIET_SECONDS)
        gathered = []
        try:
            for value in values:
                gathered.append(value)
                bar.advance(task)
                if monotonic() >= show_from:
                    bar.start()
        finally:
            if bar.live.is_started:
                bar.stop()
        return gathered
