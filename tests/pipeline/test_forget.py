import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import quick, rows_of, shop

from dhgeep import DHGEEP, InputError, TemporalGraph

SECRETS = ("u-zelkova", "Quillfeather", "card-998877")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """One user has a name, a word among the attributes and a card that no one else has."""
    events = shop(1200).replace({"u3": SECRETS[0]})
    cards = events.drop_duplicates("src").assign(relation="holds", dst_type="card", time=None)
    cards["dst"] = np.where(cards.src == SECRETS[0], SECRETS[2], "shared")
    users = pd.DataFrame(
        {"id": cards.src, "town": np.where(cards.src == SECRETS[0], SECRETS[1], "t" + cards.src.str[-1])}
    )
    graph = TemporalGraph.from_events(pd.concat([events, cards]).astype({"time": "Int64"}))
    model = quick(graph.with_nodes(users, type="user", name="town", features=["town"]), "buys")
    model.save(folder := tmp_path_factory.mktemp("secret") / "model")
    return folder


@pytest.fixture
def folder(saved, tmp_path):
    return shutil.copytree(saved, tmp_path / "model")


def secrets_in(folder):
    texts = [
        pd.read_parquet(file).to_csv().encode() if file.suffix == ".parquet" else file.read_bytes()
        for file in folder.rglob("*")
        if file.is_file()
    ]
    return {secret for secret in SECRETS if any(secret.lower().encode() in text.lower() for text in texts)}


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_no_file_keeps_anything_of_a_forgotten_node(folder, cli):
    before = DHGEEP.load(folder, device="cpu")
    vector = before.embeddings("user", SECRETS[0]).numpy().tobytes()
    (folder / "checkpoint/epoch-1").mkdir(parents=True)
    (folder / "checkpoint/epoch-1/data").write_bytes(vector)
    (folder / "checkpoint/run.json").write_text(json.dumps({}))
    assert secrets_in(folder) == set(SECRETS) and SECRETS[1].lower() in (folder / "manifest.json").read_text()

    Path("ids.txt").write_text(SECRETS[0])
    assert "forgot 1 card and 1 user and " in cli("forget", folder, "user", "--ids", "ids.txt").err
    assert not secrets_in(folder) and len(contents(folder)) == 4
    assert not any(vector in content for content in contents(folder).values())

    after = DHGEEP.load(folder, device="cpu")
    assert rows_of(after.graph) == [row for row in rows_of(before.graph) if row[1] != SECRETS[0]]
    for kind, ids in after.graph.ids.items():
        assert torch.equal(after.embeddings(kind), before.embeddings(kind, ids))
    assert after.predict(horizon="7d").src.nunique() == 59
    after.update(shop(5).assign(src=SECRETS[0], time=after.graph.end))


def test_learned_vectors_stay_with_their_nodes():
    events = shop(1500)
    items = pd.DataFrame({"id": sorted(set(events.dst))}).assign(size=lambda own: own.index % 3)
    graph = TemporalGraph.from_events(events).with_nodes(items, type="item", features=["size"])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("dhgeep.links.course.ON_TRIAL", {})
        model = quick(graph, "buys", survival=False)

    def by_id():
        vectors = model.fitted.forecaster.vectors
        return dict(
            zip(model.graph.id_column("item", vectors.nodes["item"].numpy()), vectors.table.tolist(), strict=True)
        )

    before = by_id()
    model.forget("item", ["i10", "i2"])
    assert by_id() == {item: own for item, own in before.items() if item not in ("i10", "i2")} != before
    assert set(model.predict(top=99, next=True).dst) == set(events.dst) - {"i10", "i2"}


def test_taking_back_a_file_restores_the_predictions(folder, cli):
    model = DHGEEP.load(folder, device="cpu")
    before, events, later = model.predict(horizon="7d"), rows_of(model.graph), shop(40, seed=5)
    later["time"] = model.graph.end + np.arange(40) * 9000
    wrong = pd.concat([later.replace({"u1": "new", "i1": "novel"}), later[:3].assign(relation="oops", dst_type="junk")])
    pd.concat([wrong, wrong[:2]]).to_csv("wrong.csv", index=False)
    assert cli("update", folder, "wrong.csv", "--no-overlap").status == 0
    assert "45 events" in cli("forget", folder, "--events", "wrong.csv").err
    after = DHGEEP.load(folder, device="cpu")
    assert rows_of(after.graph) == events and after.graph.schema == model.graph.schema
    pd.testing.assert_frame_equal(after.predict(horizon="7d"), before)
    assert "45 of the rows are not among" in cli("forget", folder, "--events", "wrong.csv").err


def test_of_a_repeated_event_the_later_copy_is_taken_back():
    events = shop(300).assign(price=1.0)
    model = quick(TemporalGraph.from_events(events, values=["price"]), forecaster=False)
    again = events.tail(1).assign(price=99.0)
    model.update(again, overlap=False).forget(events=again)
    assert model.graph.to_events().price.tolist() == [1.0] * 300


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("user --ids some.txt", "no user has the id 'u1x', so nothing was forgotten"),
        ("item --ids all.txt", "would leave the model no events"),
        ("people --ids some.txt", "no node type 'people'"),
        ("user", "give NODE_TYPE with --ids"),
        ("user --ids some.txt --events some.txt", "give NODE_TYPE with --ids"),
        ("--events users.csv", "a table of nodes cannot be taken back"),
    ],
)
def test_a_refusal_changes_nothing(folder, cli, line, message):
    Path("some.txt").write_text("u1\nu1x\n")
    Path("all.txt").write_text("\n".join(f"i{number}" for number in range(40)))
    Path("users.csv").write_text("id,town\nu1,far\n")
    before = contents(folder)
    assert message in cli("forget", folder, *line.split()).err and contents(folder) == before


def test_unknown_ids_can_be_skipped_and_a_copy_leaves_the_original(folder, cli):
    Path("ids.txt").write_text(f"nobody\n{SECRETS[0]}\n")
    run = cli("forget", folder, "user", "--ids", "ids.txt", "--unknown", "skip", "--out", "clean")
    assert "skipped 'nobody'" in run.err and "still holds everything" in run.err
    assert secrets_in(folder) and not secrets_in(Path("clean"))


def test_a_second_try_removes_what_an_interrupted_erasure_left(folder, cli, monkeypatch):
    Path("ids.txt").write_text(SECRETS[0])
    with monkeypatch.context() as patch:
        patch.setattr("dhgeep.storage.folder._remove_unlisted", lambda *arguments, **options: None)
        cli("forget", folder, "user", "--ids", "ids.txt")
    assert secrets_in(folder) and DHGEEP.load(folder, device="cpu").graph.counts["user"] == 59
    cli("forget", folder, "user", "--ids", "ids.txt")
    assert not secrets_in(folder)


def test_a_relation_may_lose_all_its_events():
    events = shop(900).assign(relation=lambda own: np.where(own.src == "u1", "returns", "buys"))
    model = quick(TemporalGraph.from_events(events), all_targets=True).forget("user", "u1")
    assert model.forecast("7d").growth.set_index("relation").expected["returns"] < 1
    assert len(model.predict("returns", top=1)) == len(model.predict("buys", top=1)) == 59
    with pytest.raises(InputError, match="either"):
        model.forget("user")
