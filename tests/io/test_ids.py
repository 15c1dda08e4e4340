"""One thing is one node, and two things are two."""

import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from helpers import TYPES, quick, sizes

from dhgeep import Columns, InputError, TemporalGraph

BUYS = TYPES | {"relation": "buys"}
UUID = uuid.UUID("123e4567-e89b-12d3-a456-426614174000")


def orders(users, start=0):
    return pa.table(
        {"src": users, "dst": [f"i{n % 2}" for n in range(len(users))], "time": start + np.arange(len(users))}
    )


def users_of(graph):
    return graph.ids["user"].to_pylist()


def graph_with(users, **options):
    return TemporalGraph.from_events(orders(users), **BUYS, **options)


@pytest.mark.parametrize(("first", "later"), [("{}", "{}.0"), ("{}.0", "{}")])
def test_a_number_is_one_id_with_or_without_its_point_wherever_it_enters(first, later):
    model = quick(graph_with([first.format(n) for n in (12347, 12348)]), "buys")
    model.update(orders([later.format(n) for n in (12347, 5)], start=2))
    assert users_of(model.graph) == [first.format(n) for n in (12347, 12348, 5)]
    for asked in (later.format(12347), 12347, 12347.0, np.array([12347.0]), pd.Series([12347]), torch.tensor([12347])):
        assert set(model.predict(sources=asked, unknown="popular").src) == {first.format(12347)}
        assert torch.equal(model.embeddings("user", asked), model.embeddings("user")[:1])
    assert len(model.score("buys", pd.DataFrame({"src": [later.format(12347)], "dst": ["i0"]}))) == 1
    assert len(model.explain(later.format(12347), "i0"))


def test_tables_of_one_graph_agree_on_the_point():
    tables = [(orders(["1.0", "2.0"]), Columns(**BUYS)), (orders([1, 3]), Columns(**TYPES, relation="views"))]
    assert users_of(TemporalGraph.from_tables(tables)) == ["1", "2", "3"]
    assert users_of(graph_with(["1", "2", "3", "1.0", "2.0", "3.0"])) == ["1", "2", "3"]


def test_one_table_with_both_spellings_must_say_what_it_means():
    with pytest.raises(InputError, match=r"'2' and '2\.0' may be one user or two.*--spelling"):
        graph_with(["2", "2.0", "2.5"])
    assert users_of(graph_with(["2", "2.0", "2.5"], spelling="exact")) == ["2", "2.0", "2.5"]
    assert users_of(graph_with(["2", "2.0", "2.5"], spelling="numeric")) == ["2", "2.5"]


@pytest.mark.parametrize(
    ("first", "later", "remedy"),
    [
        (["007", "123"], ["7", "123"], "numeric"),
        (["7", "123"], ["007", "123"], "numeric"),
        (["ab", "cd", "ef"], ["AB", "CD"], "caseless"),
    ],
)
def test_ids_that_a_program_has_respelled_are_refused_with_both_spellings(first, later, remedy):
    model = quick(graph_with(first))
    with pytest.raises(InputError, match=f"'{first[0]}' and '{later[0]}'.*--spelling {remedy}"):
        model.update(orders(later, 5))
    with pytest.raises(InputError, match=f"--spelling {remedy}"):
        TemporalGraph.from_tables([(orders(first), Columns(**BUYS)), (orders(later, 5), Columns(**BUYS))])
    with pytest.raises(InputError, match=f"spells '{later[0]}' as '{first[0]}'"):
        model.embeddings("user", later[0])
    assert users_of(model.update(orders(later, 5), spelling=remedy).graph) == sorted(first)
    assert later[0] in users_of(model.update(orders(later, 9), spelling="exact").graph)


def test_ids_that_differ_only_in_zeros_or_case_can_be_two_things():
    model = quick(graph_with(["007", "7", "Rock", "jazz", "pop"]))
    assert users_of(model.update(orders(["07", "rock", "jazz", "pop"], 5)).graph)[-2:] == ["07", "rock"]


@pytest.mark.parametrize(
    "users",
    [
        np.arange(20, dtype=float) + 1234567890123456789,
        np.arange(20_000_000, 20_000_020).astype(np.float32),
        ["1.23457E+18", "1.23457E+18"],
        ["1234567890123456768.0"],
    ],
)
def test_ids_that_a_float_has_rounded_are_refused(users):
    with pytest.raises(InputError, match=r"row 1, column 'src'.*rounds long ids"):
        graph_with(users)


def test_long_integers_are_kept_exactly():
    frame = pd.DataFrame({"src": [2**70, 2**70 + 1, 1.0], "dst": pd.array([2**60 + 1] * 3, "Int64"), "time": 1})
    graph = TemporalGraph.from_events(frame, **BUYS)
    assert (users_of(graph), graph.ids["item"].to_pylist()) == (["1", str(2**70), str(2**70 + 1)], [str(2**60 + 1)])


def test_padding_is_no_part_of_an_id(read):
    graph = read("src,dst,time\n a ,b,1\nb\xa0,a,2\n", src_type="user", dst_type="user")
    assert users_of(graph) == ["a", "b"]
    assert graph.find("user", ["a ", "b"]).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("users", "text"),
    [
        (pa.array([UUID.bytes], pa.binary(16)), [str(UUID)]),
        (pa.array([b"ann", b"\xff\x00"]), ["ann", "ff00"]),
        (
            pa.array([Decimal(0), Decimal(7), Decimal("7.5"), Decimal(70)], pa.decimal128(20, 10)),
            ["0", "7", "7.5", "70"],
        ),
        (pa.array([1.1], pa.float32()), ["1.1"]),
        *([(pa.array([UUID.bytes], pa.uuid()), [str(UUID)])] if hasattr(pa, "uuid") else []),
    ],
)
def test_ids_of_other_types_get_their_usual_text(users, text):
    graph = graph_with(users)
    assert users_of(graph) == text
    assert graph.find("user", users.to_pylist() if users.type != pa.float32() else users).tolist() == [
        *range(len(text))
    ]


def test_names_of_relations_and_types_that_differ_in_case(read):
    text = "src_type,src,relation,dst_type,dst,time\nuser,a,buys,item,x,1\nUser,a,Buys,item,y,2\n"
    with pytest.raises(InputError, match="--spelling caseless"):
        read(text)
    assert list(sizes(read(text, spelling="caseless")).values()) == [2]
    assert sizes(read(text, spelling="exact")) == {"Buys": 1, "buys": 1}
