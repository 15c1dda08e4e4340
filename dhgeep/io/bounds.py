"""Turns the times that a query names into ticks of the data's clock."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import torch

from dhgeep.errors import InputError, RowError
from dhgeep.io.cells import column_of, is_text, plain_column
from dhgeep.io.clock import DIGITS_OF_A_SECOND, LIMIT, Clock
from dhgeep.io.times import from_local, read_like

Time: TypeAlias = int | float | str | dt.date | np.datetime64
Times: TypeAlias = Time | Sequence[Time] | np.ndarray | torch.Tensor | pd.Series


def to_ticks(clock: Clock, times: Times, *, round_up: bool = True) -> np.ndarray:
    """Reads a query's times, written as in the data. One between two ticks is rounded."""
    values = _as_column(times)
    if len(values) == 0:
        return np.empty(0, np.int64)
    if pc.any(values.is_null(nan_is_null=True)).as_py():
        raise InputError("a time is missing, or not a number")
    try:
        if pa.types.is_floating(values.type):
            numbers = values.to_numpy()
            if not clock.pattern or not np.isfinite(numbers).all() or not read_like(clock, values)[1].pattern:
                return _floats_to_ticks(clock, numbers, round_up)
        ticks, own = _read_like_the_data(clock, values)
    except RowError as error:
        raise InputError(f"{error.reason}; write it as the data does") from None
    shift = clock.shift_from(own)
    if shift >= 0:
        room = LIMIT // 10**shift
        return np.clip(ticks, -room, room) * 10**shift if shift else ticks
    return -(-ticks // 10**-shift) if round_up else ticks // 10**-shift


def to_tick(clock: Clock, time: Time, *, round_up: bool = True) -> int:
    return int(to_ticks(clock, time, round_up=round_up).item())


def _floats_to_ticks(clock: Clock, numbers: np.ndarray, round_up: bool) -> np.ndarray:
    """A float stands for all the ticks that round to it: this is the first of them, or without `round_up` the last.

    So an event is never before its own time as a float, even where that cannot hold all its digits.
    """
    beyond = np.abs(numbers.astype(np.float64)) >= LIMIT / 10**clock.decimals  # infinity is a fair bound
    near = np.where(beyond, 0, numbers).astype(numbers.dtype)
    neighbours = np.nextafter(near, np.array(-np.inf if round_up else np.inf, near.dtype))
    whole = np.floor(near).astype(np.longdouble)
    edge = (near - whole + (neighbours.astype(np.longdouble) - near) / 2) * 10**clock.decimals
    ticks = whole.astype(np.int64) * 10**clock.decimals + (np.ceil(edge) if round_up else np.floor(edge)).astype(int)
    if numbers.dtype == np.float64 and (near != whole).any():
        # tensor.item() widens a float32, so that 12.34 becomes 12.34000015: it still stands for that tick.
        narrow = near.astype(np.float32)
        if (widened := (narrow == near) & (near != whole) & (clock.numbers(ticks) != near)).any():
            ticks[widened] = _floats_to_ticks(clock, narrow[widened], round_up)
    return np.where(beyond, np.where(numbers > 0, LIMIT, -LIMIT), ticks)


def _read_like_the_data(clock: Clock, values: pa.ChunkedArray) -> tuple[np.ndarray, Clock]:
    ticks, own = read_like(clock, values)
    if own.pattern is None:
        if clock.pattern and (own.unit == "year" or is_text(values.type)):
            raise InputError(f"the data's times are dates, and {values[0].as_py()!r} is not one")
        return ticks, replace(own, unit=clock.unit)
    if clock.unit not in DIGITS_OF_A_SECOND:
        raise InputError(f"the data's times are {clock.unit}s, and {values[0].as_py()} is a date")
    if own.zone is None and clock.zone:  # no zone means the data's
        ticks = from_local(ticks, own, clock.zone)
    return ticks, own


def times_as_numpy(times: torch.Tensor) -> np.ndarray:
    return (times.float() if times.dtype in (torch.bfloat16, torch.float16) else times).detach().cpu().numpy()


def _as_column(times: Times) -> pa.ChunkedArray:
    if isinstance(times, torch.Tensor):
        times = times_as_numpy(times)
    if isinstance(times, pd.Series | pd.Index):
        return column_of(pd.Series(times))
    if isinstance(times, np.ndarray | np.generic) and times.dtype != object:
        try:
            return plain_column(pa.array(np.atleast_1d(times)))
        except pa.ArrowException as error:
            raise InputError(f"cannot read these times: {error}") from None
    return column_of(list(times) if isinstance(times, list | tuple | range | np.ndarray) else [times])
