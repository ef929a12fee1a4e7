"""Random streams keyed by name, so that no draw depends on what else is in the run."""

import hashlib
import json
import random
import secrets

import numpy as np

SEED_BITS = 48  # No two batches share such a seed, and any program can hold one exactly.


def stream(seed: int, *names: str | int) -> np.random.Generator:
    """The generator that belongs to `names` under `seed`, independent of every other."""
    key = hashlib.blake2b(json.dumps([seed, *names]).encode(), digest_size=16).digest()
    return np.random.Generator(np.random.SFC64(np.frombuffer(key, "<u4")))


def fresh_seed() -> int:
    """A seed from the system, for a batch of real users that came with neither a seed nor ids.

    Two nights' tables may be alike in every cell. To repeat the draws would make their propensities
    false. No study's result uses this, and whoever does must report the seed.
    """
    return secrets.randbits(SEED_BITS)


class GlobalStreams:
    """NumPy's and Python's global generators, seeded from `rng` for the code inside a `with`.

    A user's code may call `np.random.rand()` or `random.random()`, whatever generator it is given.
    Each `with` goes on where the last one stopped, and then puts the outer generators back.
    Nothing is drawn from `rng`.

    >>> with GlobalStreams(stream(0, "trial")):
    ...     first = random.random()
    >>> with GlobalStreams(stream(0, "trial")):
    ...     random.random() == first
    True
    """

    def __init__(self, rng: np.random.Generator) -> None:
        seed = stream(0, "global", repr(rng.bit_generator.state)).integers(2**32, size=8)
        self._numpy = np.random.RandomState(seed[:4]).get_state(legacy=False)
        self._python = random.Random(seed[4:].astype("<u4").tobytes()).getstate()

    def __enter__(self) -> None:
        self._swap()

    def __exit__(self, *_: object) -> None:
        self._swap()

    def _swap(self) -> None:
        outer = np.random.get_state(legacy=False), random.getstate()  # noqa: NPY002
        np.random.set_state(self._numpy)  # noqa: NPY002
        random.setstate(self._python)
        self._numpy, self._python = outer
