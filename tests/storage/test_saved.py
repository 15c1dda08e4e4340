import json
import pickle
import shutil
import textwrap
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import COLUMNS, python, rows_of, same_weights, shop

from dhgeep import DHGEEP, DhgeepError, InputError, TemporalGraph

FORMAT_1 = Path(__file__).parent / "format-1"


def test_a_new_process_without_a_gpu_has_the_same_scores_and_can_update(shop_model, tmp_path):
    shop_model.save(tmp_path / "m")
    script = """
        import sys, dhgeep, pandas
        model = dhgeep.DHGEEP.load(sys.argv[1])
        print(model.predict().to_csv(), end="")
        model.update(model.graph.to_events().head(1).assign(src="new"))
        assert len(model.predict(sources="new")) == 10
    """
    run = python("-c", textwrap.dedent(script), tmp_path / "m", env={"CUDA_VISIBLE_DEVICES": ""})
    assert (run.returncode, run.stdout) == (0, shop_model.predict().to_csv())


def test_one_name_for_two_relations_trains_saves_and_loads(tmp_path):
    rows = [("person", "1", "loves", kind, "2", time) for kind in ("person", "pet") for time in (1, 2)]
    model = DHGEEP(dim=4, epochs=1).fit(
        TemporalGraph.from_events(pd.DataFrame(rows, columns=COLUMNS)), "person:loves:pet"
    )
    model.save(tmp_path / "m")
    loaded = DHGEEP.load(tmp_path / "m")
    assert same_weights(model, loaded)
    assert loaded.predict().equals(model.predict())
    with pytest.raises(InputError, match="person:loves:person or person:loves:pet"):
        loaded.predict("loves")


def test_a_model_of_format_1_opens_whole_and_its_forecaster_is_fitted_anew(caplog):
    model, expected = DHGEEP.load(FORMAT_1 / "model", device="cpu"), pd.read_csv(FORMAT_1 / "predictions.csv")
    rows = expected[expected.scorer == "distance"]
    np.testing.assert_allclose(model.score(None, rows, scorer="distance").score, rows.score, rtol=1e-3)
    assert "fitted anew" in caplog.text
    fresh = DHGEEP(**model.settings.model_dump(), device="cpu").fit(model.graph, model.fitted.targets)
    assert model.predict().equals(fresh.predict())
    assert model.graph.to_events().time.dropna().iloc[0] == "14.11.2023"
    assert (
        model.update(pd.DataFrame({"Customer": ["new"], "Product": ["i1"], "Day": ["01.01.2025"]})).graph.counts["user"]
        == 21
    )


def test_only_a_model_is_replaced_and_only_on_request(shop_model, folder, tmp_path):
    (folder / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="--overwrite"):
        shop_model.save(folder)
    DHGEEP(dim=2, epochs=1, batch_size=9999).fit(shop_model.graph).save(folder, overwrite=True)
    assert sorted(file.suffix for file in folder.iterdir()) == [".json", ".parquet", ".parquet", ".safetensors", ".txt"]
    (other := tmp_path / "site").mkdir()
    (other / "manifest.json").write_text('{"name": "a web app"}')
    for path in (other, folder / "notes.txt"):
        with pytest.raises(InputError, match="never replaced"):
            shop_model.save(path, overwrite=True)


@pytest.mark.parametrize("pattern", ["manifest.json", "weights-*", "nodes-*", "events-*"])
def test_damage_is_named(folder, pattern):
    (file,) = folder.glob(pattern)
    file.write_bytes(file.read_bytes()[:-20])
    with pytest.raises(InputError, match="is damaged"):
        DHGEEP.load(folder)


def test_a_newer_format_asks_for_an_upgrade(folder):
    manifest = json.loads((folder / "manifest.json").read_text())
    (folder / "manifest.json").write_text(json.dumps(manifest | {"format_version": 99}))
    with pytest.raises(DhgeepError, match=r"format 99.*upgrade"):
        DHGEEP.load(folder)


FAILING_SAVES = """
import itertools, os, resource, signal, sys, dhgeep, torch
torch.set_num_threads(1)
folder = sys.argv[1]
old = dhgeep.DHGEEP.load(folder, device="cpu")
new = dhgeep.DHGEEP.load(folder, device="cpu").update(old.graph.to_events().head(1).assign(src="new"))

def die_at_flush(number):
    calls = itertools.count()
    os.fsync = lambda _: next(calls) == number and os.kill(os.getpid(), signal.SIGKILL)

def fill_disk_at(size):
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

for fault, value in [*((die_at_flush, n) for n in range(5)), (fill_disk_at, 100), (fill_disk_at, 20_000)]:
    old.save(folder, overwrite=True)
    if os.fork() == 0:
        fault(value)
        try:
            new.save(folder, overwrite=True)
        except OSError:
            os._exit(3)
    status = os.waitstatus_to_exitcode(os.wait()[1])
    print(status, dhgeep.DHGEEP.load(folder, device="cpu").graph.num_events, flush=True)
print(len(os.listdir(folder)))
"""


def test_a_kill_or_a_full_disk_at_any_point_of_a_save_leaves_a_whole_model(folder):
    outcomes = python("-c", FAILING_SAVES, folder).stdout.splitlines()
    assert outcomes == ["-9 3000"] * 4 + ["-9 3001"] + ["3 3000"] * 2 + ["4"]


def edits(value):
    """Copies of a JSON value with one part of it changed or removed."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(min(len(value), 1)):
            for edited in edits(value[key]):
                copy = value.copy()
                copy[key] = edited
                yield copy
    yield from ("text", -1, None, []) if value != -1 else ()


@pytest.mark.parametrize("version", [1, 2])
def test_an_edited_manifest_is_one_line_or_still_a_model(tmp_path, monkeypatch, version):
    folder, refused = Path(shutil.copytree(FORMAT_1 / "model", tmp_path / "model")), 0
    original = DHGEEP.load(folder, device="cpu")
    monkeypatch.setattr("dhgeep.storage.saved.learn", lambda *arguments: (original.fitted.forecaster, None))
    if version == 2:
        original.save(folder, overwrite=True)
    manifest = json.loads((folder / "manifest.json").read_text())
    own = ({**manifest, "forecaster": edited} for edited in edits(manifest.get("forecaster")))
    for edited in edits(manifest) if version == 1 else own:
        (folder / "manifest.json").write_text(json.dumps(edited))
        try:
            model = DHGEEP.load(folder, device="cpu")
            model.predict("buys", "u1", next=version == 2)
            model.update(pd.DataFrame({"Customer": ["new"], "Product": ["i1"], "Day": ["01.01.2025"]}))
        except DhgeepError as error:
            refused += 1
            assert "\n" not in str(error)
    assert refused > 200 / version


def test_an_edited_survival_model_is_one_line_or_still_gives_chances(tmp_path):
    DHGEEP.load(FORMAT_1 / "model", device="cpu").save(folder := tmp_path / "model")
    manifest, refused = json.loads((folder / "manifest.json").read_text()), 0
    manifest["survival"]["rhythm"]["cycles"] = [[0, 604_800, [1.5, 0.5]]]
    for edited in edits(manifest["survival"]):
        (folder / "manifest.json").write_text(json.dumps(manifest | {"survival": edited}))
        try:
            model = DHGEEP.load(folder, device="cpu")
            assert model.predict("buys", "u1", horizon="3d").probability.between(0, 1).all()
        except DhgeepError as error:
            refused += 1
            assert "\n" not in str(error)
    assert refused > 30


def test_a_model_of_format_1_is_saved_as_the_present_one_and_loses_nothing(tmp_path, caplog):
    old = DHGEEP.load(FORMAT_1 / "model", device="cpu")
    old.save(tmp_path / "m")
    caplog.clear()
    new = DHGEEP.load(tmp_path / "m", device="cpu")
    assert not caplog.text
    assert same_weights(old, new) and rows_of(old.graph) == rows_of(new.graph) and old.predict().equals(new.predict())


def test_a_format_1_clock_keeps_its_offset_and_files_of_one_name_are_told_apart(tmp_path):
    folder = Path(shutil.copytree(FORMAT_1 / "model", tmp_path / "model"))
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["clock"] |= {"pattern": "iso2023-11-14T01:00:00+01:00", "utc_offset": 3600}
    manifest["columns"].append(manifest["columns"][0] | {"relation": "views", "where": ["Product != i0"]})
    (folder / "manifest.json").write_text(json.dumps(manifest))
    model = DHGEEP.load(folder, device="cpu")
    assert model.graph.to_events().time.dropna().iloc[0] == "2023-11-14T01:00:00+01:00"
    with pytest.raises(InputError, match="choose from buys, views"):
        model.update(pd.DataFrame({"Customer": ["new"], "Product": ["i1"], "Day": ["01.01.2025"]}))


def test_a_model_can_be_pickled_at_any_time(shop_model):
    expected = shop_model.predict(horizon="7d")
    copy = pickle.loads(pickle.dumps(shop_model))
    assert copy.predict(horizon="7d").equals(expected)
    assert copy.update(shop(1, seed=1)).graph.num_events == 3001
