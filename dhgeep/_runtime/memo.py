"""A cache for threads that ask at once."""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Memo(Generic[K, V]):
    """A value is built once. Only those who ask for that very one wait for it."""

    def __init__(self) -> None:
        self._values: dict[K, V] = {}
        self._locks: dict[K, threading.Lock] = {}

    def get(self, key: K, build: Callable[[], V]) -> V:
        if (value := self._values.get(key)) is None:
            with self._locks.setdefault(key, threading.Lock()):
                if (value := self._values.get(key)) is None:
                    value = self._values[key] = build()
        return value

    def listed(self) -> list[K]:
        return list(self._values.copy())

    def drop(self, key: K) -> None:
        self._values.pop(key, None)
        self._locks.pop(key, None)
