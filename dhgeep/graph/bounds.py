"""Turns the times that a query names into ticks of the data's clock."""

import datetime as dt
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import torch

from dhgeep.errors import InputError, RowError
from dhgeep.graph.clock import DIGITS_OF_A_SECOND, ISO, LIMIT, Clock
from dhgeep.graph.times import COMPACT, read_times

Time = int | float | str | dt.date | np.datetime64
Times: TypeAlias = Time | Sequence[Time] | np.ndarray | torch.Tensor | pd.Series


def to_ticks(clock: Clock, times: Times, *, round_up: bool = True) -> np.ndarray:
    """Reads a query's times, written as in the data. One between two ticks is rounded."""
    values = _to_arrow(times)
    if len(values) == 0:
        return np.empty(0, np.int64)
    if pa.types.is_floating(values.type):  # infinity is a fair bound
        far = LIMIT / 10**clock.decimals
        numbers = values.to_numpy(zero_copy_only=False)
        if (beyond := np.abs(numbers) >= far / 2).any():
            near = to_ticks(clock, np.where(beyond, 0, numbers), round_up=round_up)
            return np.where(beyond, np.where(numbers > 0, LIMIT, -LIMIT), near)
    ticks, own = _read_like_the_data(clock, values)
    shift = clock.shift_from(own)
    if shift >= 0:
        room = LIMIT // 10**shift
        return np.clip(ticks, -room, room) * 10**shift if shift else ticks
    return -(-ticks // 10**-shift) if round_up else ticks // 10**-shift


def to_tick(clock: Clock, time: Time, *, round_up: bool = True) -> int:
    return int(to_ticks(clock, time, round_up=round_up).item())


def _read_like_the_data(clock: Clock, values: pa.Array) -> tuple[np.ndarray, Clock]:
    own_pattern = clock.pattern not in (None, COMPACT) and not str(clock.pattern).startswith(ISO)
    try:
        if own_pattern and pa.types.is_string(values.type) and not re.match(r"\d{4}-", values[0].as_py()):
            ticks, own = read_times(values, clock.pattern)
        else:
            ticks, own = read_times(values, guess=clock.pattern is not None)
    except RowError as error:
        raise InputError(str(error)) from None
    if own.pattern is None:
        if clock.pattern and (own.unit == "year" or pa.types.is_string(values.type)):
            raise InputError(f"the data's times are dates, and {values[0].as_py()!r} is not one")
        return ticks, replace(own, unit=clock.unit)
    if clock.unit not in DIGITS_OF_A_SECOND:
        raise InputError(f"the data's times are {clock.unit}s, and {values[0].as_py()} is a date")
    if own.utc_offset is None and clock.utc_offset:  # no zone means the data's
        ticks = ticks - clock.utc_offset * 10**own.decimals
    return ticks, own


def _to_arrow(times: Times) -> pa.Array:
    if isinstance(times, torch.Tensor):
        times = times.detach().cpu().numpy()
    try:
        values = pa.array(times if isinstance(times, pd.Series | list | tuple) else np.atleast_1d(np.asarray(times)))
    except (pa.ArrowException, OverflowError) as error:
        raise InputError(f"cannot read these times: {error}") from None
    return values.cast(pa.string()) if pa.types.is_large_string(values.type) else values
