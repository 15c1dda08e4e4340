"""Reads numbers exactly, as int64 ticks of 10**-decimals."""

from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dhgeep.errors import RowError
from dhgeep.io.clock import LIMIT, Clock

MAX_DECIMALS = 18
NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"


def read_numbers(values: pa.Array) -> tuple[np.ndarray, int]:
    """The ticks and their decimals, from integers, floats or text."""
    if pa.types.is_floating(values.type):
        ticks, decimals = _read_floats(values.to_numpy(zero_copy_only=False))
    elif pa.types.is_integer(values.type):
        ticks, decimals = cast_or_locate(values, pa.int64(), "is too large").to_numpy(), 0
    else:
        ticks, decimals = _read_decimals(values)
    check_limit(ticks)
    return ticks, decimals


def check_limit(ticks: np.ndarray) -> None:
    if len(ticks) and max(int(ticks.max()), -int(ticks.min())) >= LIMIT:
        raise RowError(int(np.abs(ticks.astype(float)).argmax()), "the time is too large: the limit is 2**62")


def cast_or_locate(values: pa.Array, to: pa.DataType, complaint: str) -> pa.Array:
    """Arrow does not say where a cast failed, so the first bad row is found by halving."""
    try:
        return values.cast(to)
    except pa.ArrowInvalid:
        good, bad = 0, len(values)
    while bad - good > 1:
        middle = (good + bad) // 2
        try:
            values[good:middle].cast(to)
            good = middle
        except pa.ArrowInvalid:
            bad = middle
    remedy = "mend it, or say how all are written with --time-format"
    raise RowError(good, f"the time {values[good].as_py()!r} {complaint}", remedy)


def fewest_decimals(ticks: np.ndarray, decimals: int) -> tuple[np.ndarray, int]:
    if decimals == 0:
        return ticks, 0
    common = int(np.gcd.reduce(ticks, initial=10**decimals))
    spare = len(str(common)) - len(str(common).rstrip("0"))
    return ticks // 10**spare, decimals - spare


def _read_floats(numbers: np.ndarray) -> tuple[np.ndarray, int]:
    if not (finite := np.abs(numbers) < LIMIT).all():
        row = int(finite.argmin())
        raise RowError(row, f"the time {numbers[row]} is not a number below 2**62")
    wide = numbers.astype(np.float64)
    whole = np.floor(wide)
    room = len(str(LIMIT // (int(np.abs(wide).max(initial=0)) + 1))) - 1
    for decimals in range(min(room, MAX_DECIMALS) + 1):  # the fewest that give every float back
        ticks = whole.astype(np.int64) * 10**decimals + np.rint((wide - whole) * 10**decimals).astype(np.int64)
        if (Clock(decimals=decimals).numbers(ticks).astype(numbers.dtype) == numbers).all():
            break
    return ticks, decimals


def _read_decimals(text: pa.Array) -> tuple[np.ndarray, int]:
    """Exactly, since a float cannot hold Unix seconds to the nanosecond."""
    try:
        return text.cast(pa.int64()).to_numpy(), 0
    except pa.ArrowInvalid:
        ticks, decimals = _read_floats(
            cast_or_locate(text, pa.float64(), "is not a number, as the first time is").to_numpy()
        )
    room = len(str(LIMIT // (int(np.abs(ticks).max()) // 10**decimals + 1))) - 1
    try:
        exact = pc.multiply(
            text.cast(pa.decimal128(28, 9)), pa.scalar(Decimal(10 ** min(room, 9))).cast(pa.decimal256(10, 0))
        )
        return fewest_decimals(exact.cast(pa.int64()).to_numpy(), min(room, 9))
    except pa.ArrowInvalid:  # more digits than that: a float was printed
        return ticks, decimals
