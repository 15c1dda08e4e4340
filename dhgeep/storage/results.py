"""Writes tables of results as they come, to a file or to standard output."""

import logging
import sys
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from dhgeep._runtime.files import check_writable, replacing
from dhgeep.errors import CONTROL, InputError, printable
from dhgeep.io.cells import matches

log = logging.getLogger("dhgeep")

# What a spreadsheet would run. Plain numbers and handles such as @name are left as they are.
_FORMULA = r"^[\pZ\pC]*[=+\-@]"
_HARMLESS = r"^([+-]?[\d.]+|@[\pL\pN_]+)$"


def check_output(out: Path | None, *inputs: Path | None) -> None:
    if out is not None:
        check_writable(out, *inputs)
        if out.suffix.lower() not in ("", ".csv", ".tsv", ".txt", ".parquet"):
            raise InputError(f"cannot tell the format of {out}: end its name with .csv, .tsv or .parquet")


def write_results(frames: Iterable[pd.DataFrame], out: Path | None = None, *, exact: bool = False) -> None:
    """CSV, or TSV or Parquet by the ending of `out`.

    In CSV and TSV, text that a spreadsheet would take for a formula gets an apostrophe, and what may reach a terminal
    has its control characters escaped, unless `exact`.
    """
    if out is None:
        return _write_text(frames if exact else map(_escaped, frames), sys.stdout, ",", exact)
    check_output(out)
    ending = out.suffix.lower()
    with replacing(out) as partial:
        if ending == ".parquet":
            tables = (pa.Table.from_pandas(frame, preserve_index=False) for frame in frames)
            first = next(tables)
            with pq.ParquetWriter(partial, first.schema) as writer:
                for table in chain([first], tables):
                    writer.write_table(table)
        else:
            if not exact and out.exists() and not out.is_file():
                frames = map(_escaped, frames)
            with partial.open("w", encoding="utf-8", newline="") as file:
                _write_text(frames, file, "\t" if ending == ".tsv" else ",", exact)


def _escaped(frame: pd.DataFrame) -> pd.DataFrame:
    for name in frame.select_dtypes(["object", "string"]):
        if matches(pa.array(frame[name], pa.large_string()), CONTROL).any():
            log.warning("control characters in %s are escaped; --exact or --out FILE leaves them as they are", name)
            frame = frame.assign(**{name: frame[name].map(printable)})
    return frame


def _write_text(frames: Iterable[pd.DataFrame], file: TextIO, delimiter: str, exact: bool) -> None:
    guarded = 0
    for number, frame in enumerate(frames):
        for name in [] if exact else frame.select_dtypes(["object", "string"]):
            text = pa.array(frame[name], pa.large_string()).fill_null("")
            if (risky := np.asarray(pc.match_substring_regex(text, _FORMULA))).any():
                risky = risky & ~np.asarray(pc.match_substring_regex(text, _HARMLESS))
                frame = frame.assign(**{name: frame[name].mask(risky, "'" + frame[name])})
                guarded += risky.sum()
        frame.to_csv(file, sep=delimiter, index=False, header=number == 0, lineterminator="\n")
    if guarded:
        log.warning(
            "%s cells that a spreadsheet would run begin with '; --exact or Parquet leaves them as they are", guarded
        )
