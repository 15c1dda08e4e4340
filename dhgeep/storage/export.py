"""Embeddings in other tools' formats."""

import re
import zipfile
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from dhgeep._runtime.files import replacing
from dhgeep.errors import InputError, listed

ROWS_AT_ONCE = 1 << 14
LONG_ID = 256  # characters
MOST_PADDING_IN_MEMORY, MOST_PADDING_ON_DISK = 2 << 30, 16 << 20  # bytes, beyond those of the embeddings


def export(nodes: pa.Table, embeddings: np.ndarray, path: Path) -> None:
    """The ending of `path` chooses the format."""
    if path.suffix.lower() not in _WRITERS:
        raise InputError(f"cannot tell the format of {path}: end its name with {listed(_WRITERS)}")
    with replacing(path) as partial:
        _WRITERS[path.suffix.lower()](nodes, embeddings, partial)


def _write_parquet(nodes: pa.Table, embeddings: np.ndarray, path: Path) -> None:
    vectors = pa.FixedSizeListArray.from_arrays(embeddings.ravel(), embeddings.shape[1])
    pq.write_table(nodes.append_column("embedding", vectors), path, ROWS_AT_ONCE, use_dictionary=["node_type"])


def _write_word2vec(nodes: pa.Table, embeddings: np.ndarray, path: Path) -> None:
    """Keys are type:id. The format ends a key at a space, so white space and % are escaped as in a URL."""
    with path.open("w", encoding="utf-8") as file:
        print(*embeddings.shape, file=file)
        for first in range(0, len(nodes), ROWS_AT_ONCE):
            rows = slice(first, first + ROWS_AT_ONCE)
            digits = pa.array(embeddings[rows].ravel()).cast(pa.string())
            lists = pa.FixedSizeListArray.from_arrays(digits, embeddings.shape[1]).cast(pa.list_(pa.string()))
            lines = zip(*nodes[rows].to_pydict().values(), pc.binary_join(lists, " ").to_pylist(), strict=True)
            for node_type, name, vector in lines:
                print(re.sub(r"[\s%]", lambda found: quote(found[0]), f"{node_type}:{name}"), vector, file=file)


def _arrays(nodes: pa.Table, embeddings: np.ndarray, most_padding: int) -> dict[str, np.ndarray]:
    """NumPy pads all text to the longest."""
    for name in nodes.column_names:
        lengths = pc.utf8_length(nodes[name]).to_numpy().astype(np.int64)
        if lengths.max() > LONG_ID and 4 * (lengths.max() - lengths).sum() > most_padding + embeddings.nbytes:
            raise InputError(
                f"one {name} has {lengths.max():,} characters, and NumPy would pad all to that: export as .parquet"
            )
    return {name: np.array(values, dtype=str) for name, values in nodes.to_pydict().items()} | {"embedding": embeddings}


def _write_npz(nodes: pa.Table, embeddings: np.ndarray, path: Path) -> None:
    """As np.savez does, but the padded text is compressed. Compressing the floats would be slow and gain little."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in _arrays(nodes, embeddings, MOST_PADDING_IN_MEMORY).items():
            member = zipfile.ZipInfo(f"{name}.npy")
            member.compress_type = zipfile.ZIP_DEFLATED if array.dtype.kind == "U" else zipfile.ZIP_STORED
            with archive.open(member, "w", force_zip64=True) as file:
                np.save(file, array)


def _write_npy(nodes: pa.Table, embeddings: np.ndarray, path: Path) -> None:
    arrays = _arrays(nodes, embeddings, MOST_PADDING_ON_DISK)
    fields = [(name, array.dtype, array.shape[1:]) for name, array in arrays.items()]
    with path.open("wb") as file:
        np.save(file, np.rec.fromarrays(list(arrays.values()), dtype=fields))


_WRITERS = {
    ".parquet": _write_parquet,
    ".txt": _write_word2vec,
    ".vec": _write_word2vec,
    ".npz": _write_npz,
    ".npy": _write_npy,
}
