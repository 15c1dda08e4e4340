import functools
import hashlib
import http.server
import os
import sys
import threading
import zipfile
from pathlib import Path

import numpy as np
import pooch
import pytest
from helpers import needs_data

from dhgeep import DhgeepError, datasets
from dhgeep.datasets import thine


@needs_data
@pytest.mark.parametrize(
    ("name", "counts", "events", "metapaths"),
    [
        ("aminer", {"author": 10_206, "paper": 10_457, "conference": 2584}, 93_831, 3),
        ("dblp", {"author": 22_662, "paper": 22_670, "conference": 2938}, 268_638, 3),
        ("yelp", {"star": 5, "user": 24_586, "business": 800}, 84_000, 5),
    ],
)
def test_published_data_matches_table_1(name, counts, events, metapaths):
    graph, labels = datasets.load(name), datasets.labels(name)
    assert (graph.counts, graph.num_events, len(graph.metapaths)) == (counts, events, metapaths)
    assert (graph.find(labels.node_type[0], labels.id) >= 0).all()


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A folder that stands in for the publisher, on a loopback server, and an empty cache."""
    (folder := tmp_path / "served").mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(thine, "BASE_URL", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path / "cache")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("DHGEEP_DATA", raising=False)
        yield folder
        server.shutdown()


@pytest.fixture
def tiny_yelp(served, monkeypatch):
    with zipfile.ZipFile(archive := served / "Yelp.zip", "w") as file:
        file.writestr(
            "Yelp/user_business_star_time.txt", "1 7 2.0 2015-04-15 05:21:16\r\n2 7 4.0 2017-01-14 21:56:57\r\n"
        )
    checksum = hashlib.sha256(archive.read_bytes()).hexdigest()
    monkeypatch.setitem(thine.PUBLISHED, "yelp", thine.PUBLISHED["yelp"]._replace(sha256=checksum))
    return archive


def test_downloads_once(tiny_yelp):
    assert datasets.load("yelp").counts == {"business": 1, "star": 2, "user": 2}
    tiny_yelp.unlink()
    assert datasets.load("yelp").num_events == 6


def test_a_wrong_checksum_is_refused_and_not_kept(tiny_yelp, tmp_path):
    tiny_yelp.write_bytes(b"something else")
    with pytest.raises(DhgeepError, match="checksum"):
        datasets.load("yelp")
    assert not list((tmp_path / "cache").iterdir())


def test_a_failed_download_says_which_file_to_put_where(served, tmp_path):
    with pytest.raises(DhgeepError, match=f"DBLP.rar .* put it at {tmp_path}/cache/DBLP.rar"):
        datasets.load("dblp")


def test_without_libarchive_it_says_where_to_unpack(tiny_yelp, monkeypatch):
    monkeypatch.setitem(sys.modules, "libarchive", None)
    with pytest.raises(DhgeepError, match="DIR/Yelp/ and set DHGEEP_DATA"):
        datasets.load("yelp")


RAR = Path(os.environ.get("DHGEEP_DATA", ""), "Aminer.rar")


@pytest.mark.skipif(not RAR.is_file(), reason="DHGEEP_DATA does not hold Aminer.rar")
def test_the_published_rar_unpacks(served):
    (served / RAR.name).write_bytes(RAR.read_bytes())
    assert datasets.load("aminer").num_events == 93_831


def test_demo_is_seeded_grows_and_scales(demo):
    assert demo.to_events().equals(datasets.simulate(1000)[0].to_events())
    assert not demo.to_events().equals(datasets.simulate(1000, seed=1)[0].to_events())
    by_year = np.bincount(demo.ticks() - 2000)
    assert by_year[-5:].sum() > 4 * by_year[:5].sum()
    assert datasets.simulate(20_000)[0].num_events == pytest.approx(20 * demo.num_events, rel=0.1)
