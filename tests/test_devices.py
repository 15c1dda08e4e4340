"""Every verb on a GPU, simulated and real; and which device is chosen."""

import io
import re
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import pandas as pd
import pytest
import torch
from helpers import QUICK, heterograph, needs_gpu, shop
from simulated_gpu import simulated_gpu

import dhgeep
from dhgeep import _C, DHGEEP, TemporalGraph
from dhgeep._runtime.capture import CapturedSteps
from dhgeep.links import course, expectation
from dhgeep.ops import placement

DATA = Path(__file__).parents[1] / "data"


@pytest.fixture(params=["simulated", pytest.param("cuda", marks=needs_gpu)])
def gpu(request, monkeypatch):
    if request.param == "simulated":  # which is slow
        for name, recipe in course.RECIPES.items():
            monkeypatch.setitem(course.RECIPES, name, recipe._replace(most_steps=8))
        monkeypatch.setattr(course, "RACE", 4)
        monkeypatch.setattr(expectation, "STEPS", (4,))
        monkeypatch.setattr("dhgeep.activity.hazard.STEPS", {0: 4, 1: 4})
        monkeypatch.setattr("dhgeep.links.sequences.FEWEST_STEPS", 3)
    with simulated_gpu() if request.param == "simulated" else nullcontext():
        yield torch.device("cuda", 0)


def fitted(events=300, **options):
    graph = TemporalGraph.from_events(shop(events))
    return DHGEEP(dim=4, epochs=1, batch_size=500, **options).fit(graph, forecaster=False)


def test_every_verb_runs_on_a_gpu_and_answers_as_the_cpu_does(gpu, cli):
    def run(line, device="cuda"):
        done = cli(*line.split(), "--device", device)
        assert done.status == 0 and "CUDA graph" not in done.err, (line, done.err)
        return done.out

    Path("data").symlink_to(DATA)
    Path("pairs.csv").write_text("src,dst\n007,P3\n007,P4\n")
    Path("products.txt").write_text("P3\nP4\nP5\n")
    every = 3600 if _C.CUDA_VERSION == "simulated" else 0  # torch's checkpoints use real streams
    run(f"train data/catalogue.toml --dim 8 --epochs 2 --batch-size 100 --checkpoint-every {every}")
    for line in (
        "predict model --horizon 14d --new-only --top 100",
        "predict model --next --exclude buys --max-per-candidate 12",
        "similar model product",
        "predict model --scorer distance",
        "predict model --pairs pairs.csv --horizon 14d",
        "predict model --candidates products.txt",
        "predict model --history data/visitors.csv --relation buys",
        "forecast model --horizon 30d --out nodes.csv",
        "replay model data/orders-july.csv --out events.csv --lists lists.csv",
    ):
        written = line.partition("--out ")[2].split()[:1]
        tables = [pd.read_csv(*(written or [io.StringIO(out)])) for out in (run(line, own) for own in ("cuda", "cpu"))]
        pd.testing.assert_frame_equal(*tables, rtol=1e-3, atol=1e-5, obj=line)
    assert "P3" in run("explain model 007 P3")
    run("update model data/orders-july.csv --nodes data/catalogue.csv")
    run("predict model --target ^buys/buys --top 1")
    assert len(DHGEEP.load("model", device=gpu).forget("product", ["P3"]).predict(next=True))
    run("report model")
    shop(600).to_csv("shop.csv", index=False)
    for name, part in (("train", slice(400)), ("valid", slice(400, 500)), ("test", slice(500, None))):
        shop(600)[part].to_csv(f"{name}.csv", index=False)
    for protocol in (
        "shop.csv --rolling --steps 2",
        "shop.csv --static",
        "train.csv --valid valid.csv --test test.csv",
    ):
        assert "in percent" in run(f"evaluate {protocol} {' '.join(map(str, QUICK))}")
    DHGEEP.load("model", device=gpu).export("embeddings.parquet")


def test_embeddings_come_back_where_the_users_graph_is(gpu):
    g = heterograph({("user", "buys", "item"): ([0, 1, 2], [1, 0, 1], [1, 2, 3])})
    model = DHGEEP(dim=4, epochs=1, device=gpu).fit(TemporalGraph.from_dgl(g), forecaster=False)
    g.ndata["h"] = model.embeddings()
    assert model.device == gpu and model.embeddings("item", [1]).numpy().shape == (1, 4)

    class OnGpu(type(g)):  # PyPI's DGL has no CUDA
        device = gpu

    g.__class__ = OnGpu
    model = DHGEEP(dim=4, epochs=1, device="cpu").fit(TemporalGraph.from_dgl(g).until(2), forecaster=False)
    assert model.update(TemporalGraph.from_dgl(g), overlap=True).embeddings("user").device == gpu


def test_a_captured_step_reads_each_calls_arguments(gpu):
    steps, total = CapturedSteps(gpu), torch.zeros((), device=gpu)
    for number in range(1, 9):
        steps.run(lambda values, factor: total.add_(factor * values.sum()), torch.full([1 + number % 2], number), 2)
    assert total == 2 * (2 + 4 + 6 + 8) + 4 * (1 + 3 + 5 + 7)


def test_a_step_that_cannot_be_captured_is_run_as_it_is(gpu, caplog):
    steps, total = CapturedSteps(gpu), torch.zeros((), device=gpu)
    refusing = patch.object(CapturedSteps, "_captured", side_effect=RuntimeError("not permitted"))
    with refusing if _C.CUDA_VERSION == "simulated" else nullcontext():
        for number in range(1, 5):
            steps.run(lambda value: total.add_(value.item()), torch.tensor(number))
    assert total == 10 and caplog.text.count("a CUDA graph failed") == 1


def test_the_simulation_refuses_what_cuda_does():
    with simulated_gpu(count=2) as mode:
        own = torch.ones(2, device="cuda")
        for mistake in (own.numpy, lambda: own + torch.ones(2), lambda: own + own.to("cuda:1")):
            with pytest.raises((RuntimeError, TypeError)):
                mistake()
        with mode.capturing(), pytest.raises(RuntimeError, match="wait"):
            own.nonzero()


def test_auto_takes_the_gpu_only_for_large_graphs(monkeypatch, tmp_path):
    monkeypatch.setattr("dhgeep.model.FEWEST_TRAINED", 400)
    monkeypatch.setattr("dhgeep.model.FEWEST_ASKED", 500)
    with simulated_gpu() as mode:
        assert fitted(399).device.type == "cpu" and mode.calls[0] == 0
        for events, asked_on in ((400, "cpu"), (500, "cuda")):
            (model := fitted(events)).save(tmp_path / asked_on)
            assert model.device.type == "cuda"
            assert DHGEEP.load(tmp_path / asked_on).device.type == asked_on


GPU_OPS = "walk history negatives count initial_rows gather_rows adam_rows influence_forward affinities top_columns"


@pytest.mark.parametrize("op", [*GPU_OPS.split(), "evidence", "compress", "latest", "last_slot", "tally"])
def test_a_gpu_that_gets_any_op_wrong_is_not_used(op, monkeypatch, caplog):
    monkeypatch.setattr("dhgeep.model.FEWEST_TRAINED", 0)
    with simulated_gpu():
        right = getattr(_C, op)

        def wrong(launch, *arguments):
            right(launch, *arguments)
            if launch.gpu is not None:
                *_, written = (own for own in arguments[: -1 if op == "adam_rows" else None] if own is not None)
                (written[1] if op == "evidence" else written).detach().mul_(2)

        with patch.object(_C, op, wrong):
            assert fitted().device.type == "cpu"
            assert "there is a GPU, but the CPU is used: its results differ" in caplog.text
            with pytest.raises(dhgeep.InputError, match="cannot use cuda: its results differ"):
                DHGEEP(device="cuda")


def test_another_gpu_works_while_the_first_is_full():
    def trial(gpu, real=placement.differing_ops):
        if gpu.index == 0:
            raise RuntimeError("CUDA error: out of memory\nFor debugging")
        return real(gpu)

    with simulated_gpu(count=2) as mode, patch.object(placement, "differing_ops", trial):
        assert fitted(device="cuda:1").device == torch.device("cuda:1") and mode.calls[0] == 0
        with pytest.raises(dhgeep.InputError, match="cannot use cuda: its memory is full"):
            DHGEEP(device="cuda")


def test_running_out_of_gpu_memory_is_one_line(gpu, cli, shop_folder):
    def exhaust(*arguments):
        if _C.CUDA_VERSION == "simulated":
            raise torch.cuda.OutOfMemoryError("CUDA out of memory. Tried to allocate 4 TiB")
        torch.empty(1 << 40, device=gpu)

    for place in ("safetensors.torch.load_file", "dhgeep.links.ranker.Ranker.pooled"):
        with patch(place, exhaust):
            run = cli("predict", shop_folder, "--device", "cuda")
        assert run.status == 1 and re.search(r"^error: the GPU is out of memory[^\n]*--device cpu\n\Z", run.err, re.M)


def test_more_ranks_than_gpus_is_one_line(cli, monkeypatch):
    for name, value in {"TORCHELASTIC_RUN_ID": "run", "LOCAL_WORLD_SIZE": "3", "LOCAL_RANK": "2"}.items():
        monkeypatch.setenv(name, value)
    with simulated_gpu(count=2):
        assert re.fullmatch(r"error: each of the 3 processes needs a GPU .* has 2: .*\n", cli("train", "demo").err)
