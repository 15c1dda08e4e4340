"""What explain and the report say in words, against the events themselves."""

import re
from pathlib import Path

import pandas as pd
import pytest
from helpers import graph_of, quick, shop

from dhgeep import TemporalGraph, write_report
from dhgeep.graph.wording import plural
from dhgeep.links.reasons import PastPath, Reasons
from dhgeep.ops.timeline import Timeline

GRAPH = graph_of(
    buys="u0-i0@1 u0-i0@2 u0-i0@5 u0-i1@3 u1-i1@1 u1-i2@2 u2-i1@2 u2-i2@4 u2-i2@4 u3-i1@4 u4-i2@4 u4-i1@9",
    tagged_as="i0-t0 i2-t0 i3-t1",
    returns="u0-i0@6",
    xfer="u0-i4@2",
)


def said(target, *paths):
    def numbered(path, ids, support):
        nodes = [GRAPH.rows[own[0]].start + int(*GRAPH.numbers(own[0], [own])) for own in ids.split()]
        return PastPath(GRAPH.schema.path(path), tuple(nodes), support)

    paths = [numbered(*path) for path in paths]
    ends = paths[0].nodes[0], paths[0].nodes[-1]
    return Reasons(GRAPH, Timeline(GRAPH, (4, 2, 1)), 9, GRAPH.schema.path(target), ends).summary(paths, {})


@pytest.mark.parametrize(
    ("target", "paths", "expected"),
    [
        ("buys", [("buys", "u0 i0", 0.3)], "U u0 bought i i0 3 times, last at time 5."),
        ("^buys", [("^buys", "i2 u2", 0.3)], "U u2 bought i i2 twice, last at time 4."),
        ("buys", [("returns", "u0 i0", -0.5)], "U u0 returned i i0 at time 6, which counts against it."),
        ("buys", [("xfer", "u0 i4", 0.5)], 'U u0 had "xfer" with i i4 at time 2.'),
        (
            "buys",
            [("buys/^buys/buys", "u0 i1 u1 i2", 0.1)],
            "at time 3; 2 of the 3 other uses who bought that also bought i i2.",
        ),
        (
            "buys",
            [("buys/tagged_as/^tagged_as", "u0 i0 t0 i2", 0.1)],
            "; i i0 and i i2 have 1 t in common, namely t t0.",
        ),
        (
            "buys/^buys",
            [("buys/^buys", "u1 i2 u2", 0.1)],
            "have 2 is in common: for one, u u1 bought i i2 at time 2, and u u2",
        ),
        (
            "buys",
            [("buys/^buys/buys", "u0 i1 u1 i2", -0.1)],
            "rests on popularity: 3 uses bought i i2 4 times, last at time 4.",
        ),
    ],
)
def test_counts_and_times_are_those_before_the_query(target, paths, expected):
    assert expected.replace("uses", plural("u")) in said(target, *paths)


def test_plurals():
    assert list(map(plural, ["movie", "company", "business", "person", "users", "day"])) == [
        *("movies", "companies", "businesses", "people", "users", "days")
    ]


def test_explain_has_names_dates_and_no_reason_worth_nothing(cli):
    events = shop(900).assign(title=lambda own: "Nice " + own.dst.str[1:])
    model = quick(TemporalGraph.from_events(events, dst_name="title"), "buys")
    model.save("model")
    src, dst = events.value_counts(["src", "dst"]).index[0]
    times = pd.to_datetime(events.time[(events.src == src) & (events.dst == dst)], unit="s")
    out = " ".join(cli("explain", "model", src, dst, "--top", 50).out.split())
    assert out.startswith(
        f"User {src} bought Nice {dst[1:]} ({dst}) {len(times)} times, last on {times.max():%-d %B %Y}."
    )
    assert re.search(r"\+\d+%", out) and not re.search(r"\d{10}|[+-]0%", out)
    paths = model.explain(src, dst, top=50)
    assert paths.support.abs().max() <= 1 and ((paths.support > 0) == (paths.fall > 0)).all()


def test_regulars_who_have_stopped_are_at_risk_and_lead_the_report(tmp_path):
    events = shop(4000)
    end, users = events.time.max(), events.src.str[1:].astype(int)
    stops = (end - 86_400 * (20 + 14 * users)).where(users < 24, end)  # some long ago, from whom it learns
    model = quick(TemporalGraph.from_events(events[events.time <= stops]), "buys")
    at_risk = model.forecast("30d", "buys").at_risk
    assert len(at_risk) >= 3 and set(at_risk.id) <= {f"u{number}" for number in range(8)}
    assert model.forecast("30d").at_risk is None

    write_report(model, tmp_path / "report.html")
    opening = " ".join(re.sub("<.*?>", " ", Path(tmp_path, "report.html").read_text().split("</style>")[1]).split())[
        :700
    ]
    assert re.search(r"\d\.\d of 10 came true .* against \d\.\d for the best simple rule", opening)
    assert f"{len(at_risk)} users who came regularly" in opening and "What to expect in the next 30 days" in opening
