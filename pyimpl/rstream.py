"""R's random numbers without R: `RStream.seeded(s)` draws what R draws after `set.seed(s)`."""

import math
from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice
from typing import Any, Self

import numpy as np
from scipy import special

from pyimpl.arrays import Floats, Ints
from pyimpl.options import Seed
from pyimpl.runtime import kernel

# L'Ecuyer's MRG32k3a (1999): two recurrences of order three.
MODULI = (4294967087, 4294944443)
STEPS = (
    ((0, 1, 0), (0, 0, 1), (-810728, 1403580, 0)),
    ((0, 1, 0), (0, 0, 1), (-1370589, 0, 527612)),
)


class RStream:
    """A stream of uniforms, and R's ways of turning them into other draws."""

    def __init__(self, generate: Callable[[int], Floats]) -> None:
        self._generate = generate
        self._ahead: Floats = np.empty(0)

    @classmethod
    def seeded(cls, seed: Seed) -> Self:
        """R's default generator after `set.seed(seed)`, or in the state `.Random.seed`."""
        if isinstance(seed, int):
            return cls(_MersenneTwister(list(islice(_scrambled(seed), 1, 625)), 624))
        return cls(_MersenneTwister([word % 2**32 for word in seed[2:]], seed[1]))

    def peek(self, n: int) -> Floats:
        """The next `n` uniforms, which stay in the stream. Follow it with `uniforms(n_used)`."""
        if n > len(self._ahead):
            self._ahead = np.concatenate([self._ahead, self._generate(n - len(self._ahead))])
        return self._ahead[:n]

    def uniforms(self, n: int) -> Floats:
        """`runif(n)`."""
        drawn = self.peek(n)
        self._ahead = self._ahead[n:]
        return drawn

    def normals(self, n: int) -> Floats:
        """`rnorm(n)`: inversion, with two uniforms joined for precision."""
        pairs = self.uniforms(2 * n)
        return np.asarray(special.ndtri((np.floor(2**27 * pairs[::2]) + pairs[1::2]) / 2**27))

    def exponentials(self, n: int) -> Floats:
        """`rexp(n)`."""
        draws = np.empty(n)
        self._feed(2 * n, lambda uniforms: _exponentials(uniforms, draws))
        return draws

    def sample(self, n: int, size: int, *, replace: bool = False) -> Ints:
        """`sample.int(n, size, replace)`, counted from 0."""
        draws = np.empty(size, dtype=np.int64)
        expected = size * (2 if n <= 2**15 else 4)
        self._feed(expected, lambda uniforms: _sample(uniforms, n, replace, draws))
        return draws

    def permutation(self, n: int) -> Ints:
        """`sample.int(n)`, counted from 0."""
        return self.sample(n, n)

    def seed(self) -> int:
        """A seed for another generator, from 0 to 2³¹ − 2."""
        return int(self.uniforms(1)[0] * (2**31 - 1))

    def spawn(self, n: int) -> list["RStream"]:
        """Independent streams for `n` parallel jobs: those that mlr3 gives the folds of a fit."""
        first = self.uniforms(2)[0]
        words = islice((w for w in _scrambled(int(first * (2**32 - 1))) if w < MODULI[1]), 6)
        state = list(words)
        streams = []
        for _ in range(n):
            streams.append(RStream(_Lecuyer(_jump(state, 76))))
            state = _jump(state, 127)
        return streams

    def _feed(self, expected: int, consume: Callable[[Floats], int]) -> None:
        """Run a kernel that returns how many uniforms it used, or -1 if it needs more."""
        size = expected + 64
        while (used := consume(self.peek(size))) < 0:
            size *= 2
        self.uniforms(used)


def _scrambled(seed: int) -> Iterator[int]:
    """The congruential sequence from which R fills a generator's state."""
    for step in range(2**31):
        seed = (69069 * seed + 1) % 2**32
        if step >= 50:
            yield seed


class _MersenneTwister:
    def __init__(self, key: list[int], position: int) -> None:
        self._bits = np.random.MT19937(0)
        state: Any = {"key": np.array(key, dtype=np.uint32), "pos": position}
        self._bits.state = {"bit_generator": "MT19937", "state": state}

    def __call__(self, n: int) -> Floats:
        # R never returns 0, but half of the smallest step.
        return np.asarray(np.maximum(self._bits.random_raw(n) * 2.0**-32, 0.5 / (2**32 - 1)))


class _Lecuyer:
    def __init__(self, state: list[int]) -> None:
        self._state = np.array(state, dtype=np.int64)

    def __call__(self, n: int) -> Floats:
        draws = np.empty(n)
        _lecuyer(self._state, draws)
        return draws


@cache
def _leap(part: int, log2_steps: int) -> Any:
    """The matrix that advances one recurrence by 2 ** log2_steps steps."""
    matrix = np.array(STEPS[part], dtype=object)
    for _ in range(log2_steps):
        matrix = matrix @ matrix % MODULI[part]
    return matrix


def _jump(state: list[int], log2_steps: int) -> list[int]:
    halves = np.array(state, dtype=object).reshape(2, 3)
    return [w for part in (0, 1) for w in _leap(part, log2_steps) @ halves[part] % MODULI[part]]


@kernel
def _lecuyer(s: Ints, draws: Floats) -> None:
    for i in range(len(draws)):
        first = (1403580 * s[1] - 810728 * s[0]) % MODULI[0]
        second = (527612 * s[5] - 1370589 * s[3]) % MODULI[1]
        s[0], s[1], s[2], s[3], s[4], s[5] = s[1], s[2], first, s[4], s[5], second
        draws[i] = (first - second + (MODULI[0] if first <= second else 0)) / (MODULI[0] + 1)


@kernel
def _sample(uniforms: Floats, n: int, replace: bool, draws: Ints) -> int:
    pool, used, bits = np.arange(0 if replace else n), 0, 62
    for i in range(len(draws)):
        while bits and 1 << (bits - 1) >= n:
            bits -= 1
        index = n
        while index >= n:  # join 16 bits from each uniform, and reject what is out of range
            if used + 4 > len(uniforms):
                return -1
            index = 0
            for _ in range(bits // 16 + 1):
                index = index << 16 | int(uniforms[used] * 65536)
                used += 1
            index &= (1 << bits) - 1
        if replace:
            draws[i] = index
        else:
            n -= 1
            draws[i], pool[index] = pool[index], pool[n]
    return used


LOG_2 = math.log(2)


@kernel
def _exponentials(uniforms: Floats, draws: Floats) -> int:
    """Algorithm SA of Ahrens and Dieter (1972)."""
    used = 0
    for i in range(len(draws)):
        if used + 20 > len(uniforms):
            return -1
        u, whole = 2 * uniforms[used], 0.0
        used += 1
        while u <= 1:
            u, whole = 2 * u, whole + LOG_2
        u -= 1
        if u > LOG_2:  # take the least of k uniforms, where P(k) = (log 2)^k / k!
            k, term, total, least = 1, LOG_2, LOG_2, uniforms[used]
            while u > total and k < 16:
                least = min(least, uniforms[used + k])
                k += 1
                term *= LOG_2 / k
                total += term
            used += k
            u = least * LOG_2
        draws[i] = whole + u
    return used
