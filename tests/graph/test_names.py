"""Names from a column of the events, and hints for unknown ids."""

import pandas as pd
import pytest
from helpers import TYPES, quick, shop

from dhgeep import DHGEEP, InputError, TemporalGraph
from dhgeep.graph.merge import extended

ROWS = "src,dst,time,title\nu1,85123A,1,Cake stand\nu2,85123A,2,damaged\n"
ROWS += "u1,85123A,3, Cake stand\nu1,7,4,\nu2,21,5,Teapot\n"


def names(graph):
    return dict(zip(graph.ids["item"].to_pylist(), graph.attributes.names("item").to_pylist(), strict=True))


def test_a_node_gets_its_commonest_name_and_a_table_of_nodes_wins(read):
    graph = read(ROWS, dst_name="Title", **TYPES)
    assert names(graph) == {"85123A": "Cake stand", "7": None, "21": "Teapot"}
    catalogue = pd.DataFrame({"id": ["21", "85123A"], "name": ["Green teapot", None]})
    assert names(graph.with_nodes(catalogue, type="item", name="name")) == names(graph) | {"21": "Green teapot"}
    with pytest.raises(InputError, match="no column 'label'"):
        read(ROWS, dst_name="label", **TYPES)


def test_later_files_name_only_the_nameless_and_may_lack_the_column(read, write):
    graph = read(ROWS, dst_name="title", **TYPES)
    files = {"a.csv": "src,dst,time,title\nu1,7,6,Mug\nu1,21,6,???\nu1,8,6,Jug\n", "b.csv": "src,dst,time\nu1,9,7\n"}
    later = extended(graph, *(TemporalGraph.like(graph, write(*file)) for file in files.items()))
    assert names(later) == names(graph) | {"7": "Mug", "8": "Jug", "9": None}


def test_names_change_no_prediction_and_reveal_no_later_node(tmp_path):
    events = shop(700, items=200).assign(title=lambda own: "The " + own.dst)
    plain, named = (
        TemporalGraph.from_events(events, **own).until(events.time[500]) for own in ({}, {"dst_name": "title"})
    )
    assert named.counts == plain.counts
    quick(named, "buys", survival=False).save(tmp_path / "model")
    found, expected = DHGEEP.load(tmp_path / "model").predict(), quick(plain, "buys", survival=False).predict()
    assert (found.pop("dst_name") == "The " + found.dst).all() and found.equals(expected)


@pytest.mark.parametrize(
    ("asked", "hint"),
    [
        ("85123a", "; the graph spells '85123a' as '85123A'"),
        ("85132A", "; did you mean '85123A', Cake stand?"),
        ("5123A", "; did you mean '85123A', Cake stand?"),
        ("teapot", "; did you mean '21', Teapot?"),
        ("cake stnad", "; did you mean '85123A', Cake stand?"),
        ("u2", "; 'u2' is the id of one of the user nodes"),
        ("zzz", ""),
        ("", ""),
    ],
)
def test_an_unknown_id_gets_a_hint(read, asked, hint):
    with pytest.raises(InputError) as error:
        read(ROWS, dst_name="title", **TYPES).numbers("item", [asked])
    assert str(error.value) == f"no item has the id {asked!r}{hint}"
