import bz2
import gzip
import lzma
import zipfile

import pandas as pd
import pyarrow as pa
import pytest
from helpers import COLUMNS, rows_of, table

from dhgeep import InputError, TemporalGraph, load_data

CLEAN = """src_type,src,relation,dst_type,dst,time
user,007,buys,item,NA,3
user,7,buys,item,é 1.0,1
user,7,views,item,NA,2
"""
HEADER, *ROWS = CLEAN.splitlines()
ORDERS = {"src": "Customer ID", "dst": "Product", "time": "Order date", "src_type": "customer", "dst_type": "product"}


def test_ids_are_text_and_come_back_exactly(read):
    assert read(CLEAN).ids["user"].to_pylist() == ["007", "7"]
    assert rows_of(read(CLEAN))[0] == ("user", "007", "buys", "item", "NA", 3)


VARIANTS = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "carriage returns": CLEAN.replace("\n", "\r"),
    "header case and spaces": "\n".join([" Src Type,SRC , relation,dst-type,Dst,Time ", *ROWS]),
    "spaces after commas": CLEAN.replace(",", ", "),
    "extra columns": "\n".join(
        f'{i},{line},"a,\nb"' if i else f",{line},note" for i, line in enumerate([HEADER, *ROWS])
    ),
    "blank rows": "\n".join(["", HEADER, "", ROWS[0], ",,,,,", "  ", *ROWS[1:], ",,", ""]),
    "title": "Events; all of them, by time\n\nexported today,,,,,\n" + CLEAN,
    "unsorted": "\n".join([HEADER, *reversed(ROWS)]),
    "quoted": "\n".join('"' + line.replace(",", '","') + '"' for line in [HEADER, *ROWS]),
    "times as floats": "\n".join([HEADER, *(row + ".0" for row in ROWS)]),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_files_as_people_save_them(read, variant):
    assert rows_of(read(VARIANTS[variant])) == rows_of(read(CLEAN))


def test_every_container_gives_the_same_graph(read, tmp_path):
    clean = read(CLEAN)
    for module, ending in ((gzip, "gz"), (bz2, "bz2"), (lzma, "xz")):
        assert rows_of(read(module.compress(CLEAN.encode()), f"events.csv.{ending}")) == rows_of(clean)
    with zipfile.ZipFile(tmp_path / "e.zip", "w") as archive:
        archive.writestr("events.csv", CLEAN)
    frame = clean.to_events()
    frame.to_parquet(tmp_path / "e.parquet")
    for source in (tmp_path / "e.zip", tmp_path / "e.parquet", frame, frame.astype("category"), pa.table(frame)):
        assert rows_of(TemporalGraph.from_events(source)) == rows_of(clean)


def test_numbers_in_a_frame_are_ids_too():
    frame = pd.DataFrame([["a", 1.0, "r", "a", 1, 5], ["a", 12345678901234.0, "r", "a", "x", 6]], columns=COLUMNS)
    assert TemporalGraph.from_events(frame).ids["a"].to_pylist() == ["1", "12345678901234", "x"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("title\n" + CLEAN + "\nuser,,buys,item,x,4\n", "events.csv, line 7, column 'src': the value is missing"),
        (CLEAN + 'user,"a\nb",buys,item,x,4\nuser,1,buys,item,x,soon\n', "line 7, column 'time': the time 'soon'"),
        (CLEAN + "user,1,buys,item,x,\n", "line 5, column 'time': the value is missing"),
        (CLEAN + "user,1,buys,item,x,y,4\n", "line 5: 7 cells, where 6 were expected"),
        (CLEAN + 'user,1,buys,item,x,"4\nuser,1,buys,item,x,5\n', "line 5: a quote opens here"),
        (CLEAN.replace("dst,", "to,"), "no column dst; it has .*'to'.*--dst"),
        (CLEAN.replace("dst_type", "src"), "dst_type"),
        (CLEAN.encode("cp1252"), "not UTF-8"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (HEADER, "no events"),
        ("", "is empty"),
    ],
)
def test_bad_files_say_where_and_why(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_a_relation_without_any_times_is_static():
    graph = TemporalGraph.from_events(table(buys="u0-i0@4", is_in="i0-c0"))
    assert [edges.time is None for edges in graph.edges.values()] == [True, False]
    assert graph.until(0).counts == {"c": 1, "i": 1, "u": 0}


def test_named_columns_filters_and_skipped_rows(read, caplog):
    text = "Customer ID,Product,Order date,Rating\n1,a,16.06.2019,4.5\n2,?,17.06.2019,5\n3,b,18.06.2019,2\n4,c,,5\n"
    options = ORDERS | {"time_format": "%d.%m.%Y", "where": "rating >= 4", "missing": "?"}
    with pytest.raises(InputError, match=r"line 3, column 'Product'.*--skip-missing"):
        read(text, **options)
    graph = read(text, "orders.csv", skip_missing=True, **options)
    assert rows_of(graph) == [("customer", "1", "orders", "product", "a", "16.06.2019")]
    assert "skipped 2 rows" in caplog.text


def test_no_header_and_the_relation_as_a_code(read):
    columns = {"header": False, "src": 1, "dst": 2, "relation_column": 3, "time": 4, "src_type": "u", "dst_type": "i"}
    graph = read("1\t5\t0\t10\n1\t6\t1\t11\n", relation_names={0: "clicks", 1: "buys"}, **columns)
    assert rows_of(graph) == [("u", "1", "buys", "i", "6", 11), ("u", "1", "clicks", "i", "5", 10)]
    with pytest.raises(InputError, match="line 2, column '3': the code '1' has no name"):
        read("1\t5\t0\t10\n1\t6\t1\t11\n", relation_names={0: "clicks"}, **columns)


DESCRIPTION = """
targets = ["buys"]
settings = { dim = 8 }

[[events]]
file = "orders.csv"
src = "Customer ID"
src_type = "customer"
relation = "buys"
dst = "Product"
dst_type = "product"
time = "Order date"

[[events]]
file = "orders.csv"
src = "Product"
src_type = "product"
relation = "is_in"
dst = "Genres"
dst_type = "genre"
dst_separator = "|"

[[events]]
file = "views.parquet"
src = "user"
src_type = "customer"
dst = "item"
dst_type = "product"
time = "ms"
"""


def test_several_files_relations_and_kinds_of_time(tmp_path):
    (tmp_path / "shop.toml").write_text(DESCRIPTION)
    (tmp_path / "orders.csv").write_text(
        "Customer ID,Product,Order date,Genres\n1,a,2023-11-14,Drama|Comedy\n1,a,2023-11-15,Drama\n"
    )
    pd.DataFrame({"user": [1], "item": ["b"], "ms": [1_700_000_000_500]}).to_parquet(tmp_path / "views.parquet")
    graph, targets, settings = load_data(tmp_path / "shop.toml")
    assert (targets, settings) == (["buys"], {"dim": 8})
    assert [row[1:3] + row[4:] for row in rows_of(graph)] == [
        ("1", "buys", "a", "2023-11-14"),
        ("1", "buys", "a", "2023-11-15"),
        ("1", "views", "b", "2023-11-14 22:13:20.500"),
        ("a", "is_in", "Comedy", None),
        ("a", "is_in", "Drama", None),
        ("a", "is_in", "Drama", None),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[[events]]\nfile = 'a.csv'\nsrcs = 1", "number 1: no option 'srcs'"),
        ("[[events]]", "names no file"),
        ("= 1", "cannot read"),
    ],
)
def test_bad_descriptions(tmp_path, text, message):
    (tmp_path / "d.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_data(tmp_path / "d.toml")
