import io
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import COLUMNS, QUICK, python, shop, table

import dhgeep
from dhgeep._runtime.devices import cuda_obstacle
from dhgeep.cli.terminal import progress_bar
from dhgeep.embedding.schedule import Progress

ROOT = Path(__file__).parents[2]
ODD_IDS = ["007", "NA", "a b", 'say "hi", you', "é", "-5", "@name", "=1+1", "<script>alert(1)</script>", "$\\bad{$"]


def as_frame(text):
    return pd.read_csv(io.StringIO(text), dtype={"src": str, "dst": str, "id": str}, keep_default_na=False)


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    events = shop(500, users=10).replace({f"u{i}": name for i, name in enumerate(ODD_IDS)}).assign(src_type="<b>$\\x$")
    folder = tmp_path_factory.mktemp("odd") / "model"
    dhgeep.DHGEEP(dim=4, epochs=1).fit(dhgeep.TemporalGraph.from_events(events), "buys").save(folder)
    return folder


def test_results_go_to_stdout_and_notices_to_stderr(cli, shop_folder, shop_model):
    Path("sources.txt").write_bytes(b"\xef\xbb\xbfu3 \r\n\r\nu1\r\n")
    run = cli("predict", shop_folder, "--sources", "sources.txt", "--top", 2, "--device", "cpu")
    assert (run.status, run.err) == (0, "ranked by forecaster\n")
    assert as_frame(run.out).dst.tolist() == shop_model.predict("buys", ["u3", "u1"], top=2).dst.tolist()


def test_ids_come_back_as_given_and_none_becomes_a_formula(cli, odd):
    guarded = [name.replace("=", "'=") for name in ODD_IDS]
    assert set(as_frame(cli("predict", odd).out).src) == set(guarded)
    assert set(as_frame(cli("predict", odd, "--exact").out).src) == set(ODD_IDS)
    cli("predict", odd, "--out", "top.parquet")
    assert set(pd.read_parquet("top.parquet").src) == set(ODD_IDS)
    cli("forecast", odd, "--horizon", "7d", "--out", "nodes.csv")
    assert set(guarded) < set(as_frame(Path("nodes.csv").read_text()).id)


def test_exports_agree(cli, odd):
    for ending in ("parquet", "txt", "npz", "npy"):
        assert cli("export", odd, "--out", f"e.{ending}").status == 0
    frame, lines = pd.read_parquet("e.parquet"), Path("e.txt").read_text().splitlines()
    vectors = np.stack(frame.embedding)
    assert list(frame.columns) == ["node_type", "id", "embedding"]
    assert np.array_equal(
        vectors[frame.id == "a b"], dhgeep.DHGEEP.load(odd, device="cpu").embeddings("<b>$\\x$", "a b")
    )
    assert lines[0] == f"{len(frame)} 4"
    assert np.array_equal(np.array([line.split()[1:] for line in lines[1:]], np.float32), vectors)
    for arrays in (np.load("e.npz"), np.load("e.npy")):
        assert arrays["id"].tolist() == frame.id.tolist()
        assert np.array_equal(arrays["embedding"], vectors)


def test_the_report_is_self_contained_and_keeps_ids_as_text(cli, odd, monkeypatch):
    monkeypatch.setattr("dhgeep.report.page.SAMPLE_SOURCES", 30)
    monkeypatch.setattr("dhgeep.report.page.BUSY", (0.02, 0.99))
    assert cli("report", odd).status == 0
    page = Path("report.html").read_text()
    assert "&lt;script&gt;alert(1)" in page
    assert "<script" not in page
    assert set(re.findall(r'(?:src|href)="(.{10})', page)) == {"data:image"}
    assert all(f'alt="{title}' in page for title in ("Quality", "Calibration", "Observed", "Map"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train absent.csv", "no such file"),
        ("train events.csv --target sells", "no relation 'sells'"),
        ("train events.csv --epochs 0", "epochs: input should be"),
        ("train events.csv --epochs many", "--epochs"),
        ("train events.csv --until 5", "no events"),
        ("train events.csv --until someday", "someday"),
        ("train events.csv --out events.csv --overwrite", "never replaced"),
        ("train events.csv --out MODEL", "--overwrite"),
        ("train events.csv --out MODEL --resume", "another run"),
        ("train events.csv --out events.csv/model", "cannot write"),
        ("train events.csv --learning-rate 1e30 --validation 0", "diverged in epoch 1 at learning rate 1e+30"),
        ("train demo --src x", "cannot be given"),
        ("predict absent", "not a model"),
        ("predict MODEL --sources events.csv --out kept.csv", "no user has the id"),
        ("predict MODEL --sources kept.csv --out kept.csv", "one of the inputs"),
        ("predict MODEL --top 0 --out kept.csv", "top must be"),
        ("predict MODEL --scorer luck", "forecaster or distance"),
        ("predict MODEL --target buys/buys", "step 2"),
        ("predict MODEL --out nowhere/top.csv", "no folder"),
        ("predict MODEL --pairs kept.csv", "no column 'src'"),
        ("explain MODEL u0 nothing", "no item has the id 'nothing'"),
        ("export MODEL --out kept.csv", "cannot tell the format"),
        ("forecast MODEL", "--horizon"),
        ("evaluate events.csv --static --cut 5", "choose one protocol"),
        ("reproduce demo", "choose from aminer"),
        ("trian", "trian"),
    ],
)
def test_bad_input_is_one_line_and_changes_nothing(cli, shop_folder, line, message):
    shop(200).to_csv("events.csv", index=False)
    Path("kept.csv").write_text("mine")
    run = cli(*line.replace("MODEL", str(shop_folder)).split())
    assert run.status != 0
    assert re.fullmatch(r"error: [^\n]+\n", run.err) and message in run.err
    assert (run.out, Path("kept.csv").read_text()) == ("", "mine")
    assert sorted(path.name for path in Path().iterdir()) == ["events.csv", "kept.csv"]


@pytest.mark.skipif(cuda_obstacle() is None, reason="there is a GPU")
def test_asking_for_a_gpu_that_does_not_work_gives_the_reason(cli):
    assert cli("train", "demo", "--device", "cuda").err.endswith(f"error: cannot use cuda: {cuda_obstacle()}\n")


def test_until_tells_the_user_of_an_emptied_relation(cli):
    table(buys="u0-i0@1", views="u0-i0@9").to_csv("events.csv", index=False)
    assert "no events to train on for views" in cli("train", "events.csv", "--until", 5, *QUICK).err


def test_evaluate_prints_a_table_or_json(cli):
    shop(600).to_csv("events.csv", index=False)
    assert re.search(r"new links.*\nwalk .*best baseline", cli("evaluate", "events.csv", *QUICK).out, re.S)
    printed = json.loads(cli("evaluate", "events.csv", "--json", "--k", 3, "--seeds", 2, "--rolling", *QUICK).out)
    assert (printed["seeds"], printed["steps"], printed["results"][0]["metric"]) == ([0, 1], 5, "precision@3")
    for name, part in (("train", slice(400)), ("valid", slice(400, 500)), ("test", slice(500, None))):
        shop(600)[part].to_csv(f"{name}.csv", index=False)
    assert "hits@10" in cli("evaluate", "train.csv", "--valid", "valid.csv", "--test", "test.csv", *QUICK).out
    assert "auc" in cli("evaluate", "events.csv", "--static", *QUICK).out


def test_inspect_finds_what_looks_wrong(cli):
    events = shop(400)
    stray = pd.DataFrame([["user", "u1", "buys", "item", "i1", 0]], columns=COLUMNS)
    events = pd.concat([events, events[:3], stray, events[:300].assign(src="unknown")])
    backwards = events.assign(src_type="item", src=events.dst, relation="bought_by", dst_type="user", dst=events.src)
    pd.concat([events, backwards]).to_csv("events.csv", index=False)
    printed = cli("inspect", "events.csv").out
    for finding in (
        "3 rows repeat",
        "'unknown' has 300 events",
        "bought_by mirrors buys",
        "1 stray times",
        "buys/^buys",
    ):
        assert finding in printed
    assert json.loads(cli("inspect", "events.csv", "--json").out)["relations"][0]["events"] == 704


def test_info(cli):
    assert re.search(r"torch: 2.*threads: \d.*set: (baseline|avx2|avx512).*CUDA built: (yes|no)", cli("info").out, re.S)


def test_a_dgl_that_will_not_import_is_one_message_and_only_its_own_graphs_need_it(tmp_path):
    (tmp_path / "dgl.py").write_text("raise FileNotFoundError('libgraphbolt')")
    message = r"DGL does not import .*Found dgl \d.*torch 2.*pip install.*\n"
    assert re.search(f"dgl: {message}", python("-m", "dhgeep", "info", cwd=tmp_path).stdout)
    assert re.search(f"DhgeepError: {message}", python("-c", "from dhgeep import dgl", cwd=tmp_path).stderr)
    assert python("-m", "dhgeep", "train", ROOT / "data/shop.toml", *QUICK, cwd=tmp_path).returncode == 0


def test_help_needs_no_torch(tmp_path):
    (tmp_path / "torch.py").write_text("raise ImportError")
    assert "predict" in python("-m", "dhgeep", "--help", cwd=tmp_path).stdout


def test_version(cli):
    assert cli("--version") == (0, f"dhgeep {dhgeep.__version__}\n", "")


def test_no_control_character_of_the_data_reaches_the_terminal(cli):
    name = "x\x1b[2J\x9b\r"
    events = shop(300).replace({"u1": name + "u", "user": name + "t", "buys": name + "r"})
    events.to_parquet("events.parquet")
    runs = [
        cli("train", "events.parquet", *QUICK),
        cli("inspect", "events.parquet"),
        cli("predict", "model"),
        cli("explain", "model", name + "u", events.dst[events.src == name + "u"].iloc[0]),
        cli("forecast", "model", "--horizon", "7d"),
        cli("update", "model", "events.parquet", "--no-overlap"),
        cli("predict", "model", "--target", "none"),
    ]
    assert [run.status for run in runs] == [0] * 6 + [1]
    assert not any(re.search("[\x1b\x9b\r]", run.out + run.err) for run in runs)
    assert all("x\\x1b[2J" in run.out + run.err for run in runs[1:])
    assert name in cli("predict", "model", "--exact").out


def test_one_long_id_does_not_swell_an_export(cli):
    shop(3000, users=500).replace({"u1": "x" * 20_000}).to_csv("events.csv", index=False)
    cli("train", "events.csv", *QUICK)
    assert cli("export", "model", "--out", "e.npz").status == 0
    assert Path("e.npz").stat().st_size < 200_000 and "x" * 20_000 in np.load("e.npz")["id"]
    assert "export as .parquet" in cli("export", "model", "--out", "e.npy").err


def test_a_log_has_each_stage_once_and_a_time_left_only_for_steady_work(monkeypatch, capsys):
    now = [0.0]
    monkeypatch.setattr("dhgeep.cli.terminal.time.monotonic", lambda: now[0])
    stages = [("epoch 1", False)] * 40 + [("epoch 2", False)] * 40 + [("replay", True)] * 100
    with progress_bar() as observe:
        for second, (task, is_steady) in enumerate(stages):
            now[0] = second
            observe(Progress(task, (now[0] - 80) / 100 if is_steady else now[0] / 1000, None, is_steady))
    assert capsys.readouterr().err.splitlines() == [
        "epoch 1: 0:05 so far",
        "epoch 2: 0:40 so far",
        "replay: 1:20 so far",
        "replay: 2:20 so far, about 0:40 left",
    ]
