"""Folders, globs and the formats that a library reads."""

import datetime as dt
import gzip

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
from helpers import QUICK, TYPES, quick, rows_of, sizes

from dhgeep import DHGEEP, InputError, TemporalGraph, load_data

DAYS = ["2024-01-01", "2024-01-02", "2024-01-03"]
ORDERS = pd.DataFrame({"src": ["007", "a", "b"] * 2, "dst": ["x", "y", "z", "y", "z", "x"], "time": sorted(DAYS * 2)})
BUYS = TYPES | {"relation": "buys"}
EXPECTED = rows_of(TemporalGraph.from_events(ORDERS, **BUYS))


def daily(folder):
    folder.mkdir()
    for day, rows in ORDERS.groupby("time"):
        rows.to_csv(folder / f"{day}.csv", index=False)
    (folder / "2024-01-04.csv").touch()
    (folder / "README.md").write_text("Exports")
    (folder / ".DS_Store").write_bytes(b"\xff")
    return folder


def partitioned(folder):
    pq.write_to_dataset(pa.table(ORDERS), folder, partition_cols=["time", "src"])
    (folder / "_SUCCESS").touch()
    return folder


def of_all_kinds(folder):
    folder.mkdir()
    ORDERS[:2][["time", "dst", "src"]].to_csv(folder / "1.tsv", sep="\t", index=False)
    ORDERS[2:4].assign(time=pd.to_datetime(ORDERS.time).dt.date).to_parquet(folder / "2.parquet")
    ORDERS[4:].to_json(folder / "3.jsonl", orient="records", lines=True)
    return folder


def saved(ending, save):
    def write(folder):
        save(file := folder.with_suffix(ending))
        return file

    return write


SOURCES = {
    "folder": daily,
    "glob": lambda folder: daily(folder) / "2024-*.csv",
    "partitioned": partitioned,
    "of all kinds": of_all_kinds,
    "parquet.gzip": saved(".parquet.gzip", lambda file: ORDERS.to_parquet(file, compression="gzip")),
    "jsonl": saved(".jsonl", lambda file: ORDERS.to_json(file, orient="records", lines=True)),
    "jsonl.gz": saved(".jsonl.gz", lambda file: ORDERS.to_json(file, orient="records", lines=True)),
    "csv.gzip": saved(".csv.gzip", lambda file: file.write_bytes(gzip.compress(ORDERS.to_csv().encode()))),
    "feather": saved(".feather", lambda file: pyarrow.feather.write_feather(ORDERS, file)),
    "xlsx": saved(".xlsx", lambda file: ORDERS.assign(time=pd.to_datetime(ORDERS.time)).to_excel(file, startrow=2)),
}


@pytest.mark.parametrize("kind", SOURCES)
def test_each_is_one_table_in_train_update_and_toml(cli, tmp_path, kind):
    source = SOURCES[kind](tmp_path / "orders")
    flags = ["--src-type", "user", "--dst-type", "item", "--relation", "buys", *QUICK]
    assert cli("train", source, *flags).status == 0
    assert rows_of(DHGEEP.load("model").graph) == EXPECTED

    ORDERS[:1].to_csv("first.csv", index=False)
    cli("train", "first.csv", *flags, "--out", "first")
    assert cli("update", "first", source).status == 0
    assert rows_of(DHGEEP.load("first").graph) == EXPECTED

    entry = f"file = '{source.relative_to(tmp_path)}'\nrelation = 'buys'\nsrc_type = 'user'\ndst_type = 'item'"
    (tmp_path / "shop.toml").write_text("[[events]]\n" + entry)
    assert rows_of(load_data("shop.toml").graph) == EXPECTED


def test_several_files_are_one_table(cli, tmp_path):
    files = sorted(daily(tmp_path / "buys").glob("2024*"))
    assert cli("train", *files, "--src-type", "user", "--dst-type", "item", *QUICK).status == 0
    assert rows_of(DHGEEP.load("model").graph) == EXPECTED
    entry = f"file = {[str(file) for file in files]}\nsrc_type = 'user'\ndst_type = 'item'"
    (tmp_path / "shop.toml").write_text("[[events]]\n" + entry)
    assert rows_of(load_data("shop.toml").graph) == EXPECTED


def test_a_polars_frame_and_a_stream_that_can_be_read_once():
    frame = pl.from_pandas(ORDERS).with_columns(pl.col("dst").cast(pl.Categorical))
    assert rows_of(TemporalGraph.from_events(frame, **BUYS)) == EXPECTED
    model = quick(TemporalGraph.from_events(frame[:2], **BUYS)).update(pa.table(ORDERS).to_reader())
    assert rows_of(model.graph) == EXPECTED
    tags = pl.DataFrame({"src": ["a", "b"], "dst": [["x", "y"], None]})
    options = {"time": None, "dst_separator": "|", "skip_missing": True}
    assert TemporalGraph.from_events(tags, **options, **BUYS).ids["item"].to_pylist() == ["x", "y"]


def test_a_fault_is_found_in_its_own_file(tmp_path, write):
    daily(tmp_path / "orders")
    write("orders/2024-01-02.csv", "src,dst,time\na,x,2024-01-02\nb,,2024-01-02\n")
    with pytest.raises(InputError, match=r"2024-01-02\.csv, line 3, column 'dst'"):
        TemporalGraph.from_events(tmp_path / "orders", **BUYS)


def test_files_of_several_relations_are_not_taken_for_one(tmp_path, write):
    write("log/buys.csv", "src,dst,time\na,x,1\n"), write("log/views.csv", "src,dst,time\na,y,2\n")
    with pytest.raises(InputError, match=r"buys\.csv, views\.csv may hold different relations.*--relation"):
        TemporalGraph.from_events(tmp_path / "log", **TYPES)


def test_exports_that_overlap_are_not_counted_twice(tmp_path, write):
    rows = [f"u{n % 7},i{n % 5},{n}\n" for n in range(60)]
    (
        write("buys/1.csv", "".join(["src,dst,time\n", *rows[:40]])),
        write("buys/2.csv", "".join(["src,dst,time\n", *rows[20:]])),
    )
    with pytest.raises(InputError, match=r"2\.csv repeats 20 rows of .*1\.csv: give --overlap"):
        TemporalGraph.from_events(tmp_path / "buys", **TYPES)
    for overlap, count in ((True, 60), (False, 80)):
        assert sizes(TemporalGraph.from_events(tmp_path / "buys", overlap=overlap, **TYPES)) == {"buys": count}


def test_a_workbook_with_mixed_cells_and_several_sheets(tmp_path):
    times = [dt.datetime(2024, 1, 1), dt.datetime(2024, 1, 1, 10, 30)]
    rows = pd.DataFrame({"src": [17850, 17851], "dst": [71053, "85123A"], "time": times})
    with pd.ExcelWriter(file := tmp_path / "shop.xlsx") as book:
        pd.DataFrame({"note": ["by us"]}).to_excel(book, sheet_name="About")
        rows.to_excel(book, sheet_name="2024")
        rows.assign(src=[1234567890123456, 1]).to_excel(book, sheet_name="Cards")
    with pytest.raises(InputError, match="'2024', 'Cards' with --sheet"):
        TemporalGraph.from_events(file, **BUYS)
    found = [
        (src, dst, time) for _, src, _, _, dst, time in rows_of(TemporalGraph.from_events(file, sheet="2024", **BUYS))
    ]
    assert found == [("17850", "71053", "2024-01-01"), ("17851", "85123A", "2024-01-01 10:30:00")]
    with pytest.raises(InputError, match=r"sheet 'Cards', row 2, column 'src'.*rounds long ids"):
        TemporalGraph.from_events(file, sheet="Cards", **BUYS)


def test_json_keeps_text_as_text(read):
    graph = read('{"src": "2024-01-01", "dst": 5, "time": "2024-01-01T10:00:00+02:00"}\n', "e.jsonl", **BUYS)
    assert rows_of(graph) == [("user", "2024-01-01", "buys", "item", "5", "2024-01-01T10:00:00+02:00")]


@pytest.mark.parametrize(
    ("name", "message"), [("e.json", "not JSON Lines"), ("e.xlsx", "cannot read"), ("e.parquet", "cannot read")]
)
def test_a_file_that_is_not_of_its_format(read, name, message):
    with pytest.raises(InputError, match=message):
        read('[{"src": 1}]', name, **BUYS)


def test_json_fields_may_hold_both_numbers_and_text(read):
    lines = '{"src": 1, "dst": "x", "time": 1, "price": "n/a"}\n{"src": "a", "dst": "x", "time": 2, "price": 1}\n'
    assert read(lines, "e.jsonl", **BUYS).ids["user"].to_pylist() == ["1", "a"]
