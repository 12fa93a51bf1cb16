"""A study crosses designs, estimators, paths and draws."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from time import perf_counter
from typing import Annotated, Any, Literal, Protocol, TypeAlias, runtime_checkable

import numpy as np

import rbridge
from causal_parity.studies.fingerprint import fingerprint
from causal_parity.studies.result import StudyResult
from causal_parity.studies.store import Cell, Fit, Store
from causal_parity.trial import cautions_muted
from pyimpl.data import Data
from pyimpl.distribute import distribute
from pyimpl.errors import InputError
from pyimpl.estimator import Estimator
from pyimpl.options import Count, Estimand, Fraction, Options, Range, conform
from pyimpl.runtime import Runtime
from rbridge.call import lookup
from rbridge.wrappers import WRAPPERS

MAX_FITS = 20_000_000


@runtime_checkable
class Design(Protocol):
    """Anything whose `draw(seed)` has `data` and, by estimand, the `truth`."""

    def draw(self, seed: Sequence[int]) -> Any: ...


# A function takes a NumPy generator, and returns the Data and the true effect or effects.
Source: TypeAlias = Design | Callable[[np.random.Generator], Any]
Truth: TypeAlias = float | Mapping[Estimand, float]


@dataclass(frozen=True)
class _Task:
    """One draw of one design, and the fits that it still lacks, by their cells' keys."""

    design: Source
    draw: int
    fits: dict[str, tuple[Estimator[Any], str]]


class Study(Options):
    """Every estimator, on each path, fitted to the same `n_draws` samples from every design.

    Designs and estimators are dicts by name, or lists, whose items go by their `repr`. Draw `k`
    of a design is `design.draw([seed, k])`, wherever and whenever it is computed.
    """

    designs: Mapping[str, Source] | tuple[Source, ...]
    estimators: Mapping[str, Estimator[Any]] | tuple[Estimator[Any], ...]
    n_draws: Count = 200
    paths: tuple[Literal["python", "r"], ...] = ("python",)
    level: Fraction = 0.95
    seed: Annotated[int, Range(0)] = 0

    def _validate(self) -> None:
        sizes = [len(_named(self.designs)), len(_named(self.estimators)), len(self.paths)]
        if not all(sizes):
            raise InputError("A study needs at least one design, one estimator and one path.")
        if (n_fits := int(np.prod(sizes)) * self.n_draws) > MAX_FITS:
            raise InputError(f"The study has {n_fits:,} fits, above the limit of {MAX_FITS:,}.")
        for name, estimator in _named(self.estimators).items():
            if "r" in self.paths and lookup(WRAPPERS, estimator) is None:
                raise InputError(f"Estimator {name!r} has no R twin. Give it a study of its own.")

    def run(
        self,
        store: str | PathLike[str] | None = None,
        *,
        n_jobs: int | None = None,
        client: Any = None,
        progress: bool | None = None,
    ) -> StudyResult:
        """Make the fits that the file `store` lacks, and save each draw there as it finishes.

        They run in `n_jobs` processes (default: one per core), or through `client`, a Dask
        client or a scheduler's address. Without a `store`, nothing outlives the call.
        """
        runtime = Runtime.of(n_jobs, progress, client)
        cells = self._cells()
        with Store.open(store) as stored:
            stored.describe(cells, self.n_draws)
            tasks = self._tasks(cells, stored)
            n_workers = max(1, min(runtime.n_jobs, len(tasks)))
            settings = (self.seed, self.level)
            finished = distribute(_perform, settings, tasks, n_workers, client, "processes")
            runtime.collect(map(stored.add, (fits for _, fits in finished)), len(tasks), "Drawing")
            return StudyResult(stored.read(cells, self.n_draws))

    def _cells(self) -> list[Cell]:
        cells = []
        for design_name, design in _named(self.designs).items():
            try:
                data, truth = _sample(design, self.seed, 0)
            except Exception as error:
                raise InputError(
                    f"Design {design_name!r} failed on its first draw. {_describe(error)}"
                ) from error
            # What a design draws identifies it better than its name or its code does.
            drawn = fingerprint([design, data, truth, self.seed, self.level])
            for name, estimator in _named(self.estimators).items():
                if isinstance(truth, Mapping) and estimator.estimand not in truth:
                    raise InputError(f"Design {design_name!r} gives no true {estimator.estimand}.")
                for path in dict.fromkeys(self.paths):
                    key = fingerprint([drawn, estimator, path])
                    cells.append(Cell(key, design_name, name, path, repr(estimator)))
        return cells

    def _tasks(self, cells: list[Cell], stored: Store) -> list[_Task]:
        designs, estimators = _named(self.designs), _named(self.estimators)
        lacking: dict[tuple[int, str], dict[str, Any]] = defaultdict(dict)
        for cell in {cell.key: cell for cell in cells}.values():
            for draw in set(range(self.n_draws)) - stored.draws(cell.key):
                lacking[draw, cell.design][cell.key] = (estimators[cell.estimator], cell.path)
        # Draw by draw, so that a study that is cut short has some of every design.
        return [_Task(designs[name], draw, lacking[draw, name]) for draw, name in sorted(lacking)]


def _perform(settings: tuple[int, float], task: _Task) -> list[Fit]:
    with cautions_muted(), warnings.catch_warnings(action="ignore", category=rbridge.RWarning):
        return list(_fits(task, *settings))


def _fits(task: _Task, seed: int, level: float) -> Iterator[Fit]:
    try:
        data, truth = _sample(task.design, seed, task.draw)
    except Exception as error:
        yield from (Fit(key, task.draw, error=_describe(error)) for key in task.fits)
        return
    for key, (estimator, path) in task.fits.items():
        true = truth[estimator.estimand] if isinstance(truth, Mapping) else truth
        reseeded, started = _reseeded(estimator, seed, task.draw), perf_counter()
        try:
            if path == "r":
                result = rbridge.fit(reseeded, data, n_jobs=1)
            else:
                result = reseeded.fit(data, n_jobs=1, progress=False)
            seconds = perf_counter() - started
            figures = map(float, (result.estimate, result.std_error, *result.conf_int(level)))
            yield Fit(key, task.draw, None, bool(result.cautions), true, seconds, *figures)
        except (rbridge.RUnavailableError, ImportError, MemoryError):
            raise  # a fault of the machine, which must not be stored as one of the estimator
        except Exception as error:
            yield Fit(key, task.draw, _describe(error), truth=true)


def _sample(design: Source, seed: int, draw: int) -> tuple[Data, Truth]:
    if isinstance(design, Design):
        sample = design.draw([seed, draw])
        return sample.data, sample.truth
    returned = design(np.random.default_rng([seed, draw]))
    data, truth = conform(returned, tuple[Any, Any], "What a design function returns")
    return conform(data, Data, "Its first value"), conform(truth, Truth, "Its true effect")


def _reseeded(estimator: Estimator[Any], seed: int, draw: int) -> Estimator[Any]:
    if (own := estimator.options().get("seed")) is None:
        return estimator
    entropy = np.random.SeedSequence([seed, draw, 1, *(np.atleast_1d(own) % 2**32)])
    return estimator.replace(seed=int(entropy.generate_state(1)[0]) >> 1)


def _named(items: Mapping[str, Any] | tuple[Any, ...]) -> Mapping[str, Any]:
    if isinstance(items, Mapping):
        return items
    named = {getattr(item, "__name__", None) or repr(item): item for item in items}
    if len(named) < len(items):
        raise InputError("Two designs or estimators would get one name. Pass a dict by name.")
    return named


def _describe(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"
