"""Random streams keyed by name, so that no draw depends on what else is in the run."""

import hashlib
import json

import numpy as np


def stream(seed: int, *names: str | int) -> np.random.Generator:
    """The generator that belongs to `names` under `seed`, independent of every other."""
    key = hashlib.blake2b(json.dumps([seed, *names]).encode(), digest_size=16).digest()
    return np.random.Generator(np.random.SFC64(np.frombuffer(key, "<u4")))
