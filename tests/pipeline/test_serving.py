"""Queries from several threads while the model changes, and the example server."""

import json
import runpy
import socket
import sys
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
import uvicorn
from helpers import shop

from dhgeep import DHGEEP
from dhgeep.ops.timeline import Timeline

QUERIES = [
    lambda model: model.predict("buys", ["u1", "u9"], top=3, new_only=True, horizon="7d"),
    lambda model: model.score("buys", pd.DataFrame({"src": ["u9"], "dst": ["i3"]}), next=True),
    lambda model: model.explain("u9", "i1"),
    lambda model: model.similar("item", ["i3"], top=3),
    lambda model: pd.DataFrame(model.embeddings("user", ["u9"]).numpy()),
    lambda model: pd.Series({kind: len(own) for kind, own in model.embeddings().items()}),
    lambda model: model.predict(history=shop(2).assign(src="ann").drop(columns="time"), top=3),
]


def changes(model):
    """Each renumbers the nodes, which a query that mixed two states would show."""
    later = shop(60, users=70, items=44, seed=1).assign(time=lambda own: model.graph.end + 9000 * own.index)
    return [
        lambda own: own.update(later[:30]),
        lambda own: own.forget("user", ["u0"]),
        lambda own: own.update(later[30:]),
        lambda own: own.forget("item", ["i0"]),
    ]


@pytest.mark.parametrize("number", range(len(QUERIES)))
def test_a_change_in_the_middle_of_a_query_is_not_seen_by_it(shop_model, number, monkeypatch):
    expected, states = QUERIES[number](DHGEEP.of(shop_model.fitted)), [shop_model._state]
    later = DHGEEP.of(shop_model.fitted).forget("user", ["u0"])._state
    monkeypatch.setattr(DHGEEP, "_now", property(lambda self: states.pop() if states else later))
    assert QUERIES[number](shop_model).equals(expected)


def test_threads_see_each_state_whole_and_never_an_earlier_one_again(shop_model, request):
    interval = sys.getswitchinterval()
    request.addfinalizer(lambda: sys.setswitchinterval(interval))
    sys.setswitchinterval(1e-5)
    twin, done, steps = DHGEEP.of(shop_model.fitted), threading.Event(), changes(shop_model)
    states = [[query(own) for query in QUERIES] for own in (change(twin) for change in (lambda own: own, *steps))]

    def ask(first):
        state, asked = 0, first
        while not done.is_set() or asked < first + len(QUERIES):
            number, asked = asked % len(QUERIES), asked + 1
            answer = QUERIES[number](shop_model)
            state = next(own for own in range(state, len(states)) if answer.equals(states[own][number]))
        return state

    with ThreadPoolExecutor(4) as pool:
        asking = [pool.submit(ask, first) for first in range(4)]
        try:
            for change in steps:
                change(shop_model)
        finally:
            done.set()
        assert max(own.result() for own in asking) > 0


def test_an_update_builds_the_caches_only_if_other_threads_are_asking(shop_model, monkeypatch):
    built, build = [], Timeline.__init__
    monkeypatch.setattr(Timeline, "__init__", lambda *own: built.append(threading.get_ident()) or build(*own))
    first, _, second, _ = changes(shop_model)
    QUERIES[0](shop_model), first(shop_model)
    assert len(built) == 1
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(QUERIES[0], [shop_model] * 4))
        assert len(built) == 2
        second(shop_model)
        list(pool.map(QUERIES[0], [shop_model] * 4))
    assert built[2:] == [threading.get_ident()]


def test_the_example_server_recommends_answers_a_session_and_reloads(folder, monkeypatch, cli):
    monkeypatch.setenv("DHGEEP_MODEL", str(folder))
    app = runpy.run_path(str(Path(__file__).parents[2] / "examples/server.py"))["app"]
    server, direct = uvicorn.Server(uvicorn.Config(app, log_config=None)), urllib.request.ProxyHandler({})
    with socket.create_server(("127.0.0.1", 0)) as listening, ThreadPoolExecutor(1) as pool:
        address = f"http://127.0.0.1:{listening.getsockname()[1]}"

        def call(path, body=None):
            data = None if body is None else json.dumps(body).encode()
            request = urllib.request.Request(address + path, data, {"Content-Type": "application/json"})
            return json.load(urllib.request.build_opener(direct).open(request, timeout=60))

        pool.submit(server.run, [listening])
        try:
            expected = DHGEEP.load(folder).predict(sources=["u1"], top=3).dst.tolist()
            assert [row["dst"] for row in call("/recommendations?customer=u1&top=3")] == expected
            assert [int(row["dst"][1:]) % 4 for row in call("/session?top=3", ["i2", "i6", "i10"])] == [2] * 3
            assert call("/recommendations?customer=ann")[0]["basis"] == "popularity"
            shop(3).assign(src="ann", time=1_731_536_001).to_csv("tonight.csv", index=False)
            assert cli("update", folder, "tonight.csv").status == 0
            assert call("/reload", {}) == {"events": 3003}
            assert call("/recommendations?customer=ann")[0]["basis"] == "forecaster"
        finally:
            server.should_exit = True
