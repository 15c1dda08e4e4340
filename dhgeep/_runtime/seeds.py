"""Independent, repeatable random streams."""

import hashlib
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

_seeding = threading.RLock()  # all threads share the generator


def derive_seed(seed: int, *purpose: object) -> int:
    """An independent 63-bit seed for each purpose, such as ("negatives", epoch)."""
    digest = hashlib.blake2b(repr((int(seed), *purpose)).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little") >> 1


def seed_tensor(*seeds: int) -> torch.Tensor:
    """64 bits each, as the samplers take them."""
    return torch.tensor([(seed + 2**63) % 2**64 - 2**63 for seed in seeds])


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """For a module's first weights. The user's own random stream is left where it was."""
    with _seeding, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield
