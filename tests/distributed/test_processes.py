"""Real processes: interrupted, killed, resumed, and several at once."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import torch
from helpers import needs_gpu, same_weights, shop

from dhgeep import DHGEEP

TRAIN = ["train", "events.csv", "--target", "buys", "--dim", "8", "--epochs", "3", "--device", "cpu"]
OFTEN = ["--checkpoint-every", "0"]
TORCHRUN = [
    "-m",
    "torch.distributed.run",
    "--nproc-per-node=2",
    "--rdzv-backend=c10d",
    "--rdzv-endpoint=127.0.0.1:0",
    "--local-addr=127.0.0.1",
]

needs_ranks = pytest.mark.skipif(torch.__version__ < "2.5", reason="several processes need torch 2.5")


@pytest.fixture
def start(cli, threads):
    """Starts the command line in another process. Both it and `cli` use one thread."""
    threads(1)
    shop(1500).to_csv("events.csv", index=False)
    started = []

    def popen(*arguments, launcher=(), program=("-m", "dhgeep")):
        environment = os.environ | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
        line = [sys.executable, *launcher, *program, *arguments]
        started.append(
            subprocess.Popen(line, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        )
        return started[-1]

    yield popen
    for process in started:
        process.terminate()
        process.communicate(timeout=60)


def wait_for_epoch(process, epoch):
    run, deadline = Path("model/checkpoint/run.json"), time.monotonic() + 120
    while not (run.exists() and len(json.loads(run.read_text())["curve"]) >= epoch):
        assert process.poll() is None and time.monotonic() < deadline, process.communicate()
        time.sleep(0.003)


def load(folder="model"):
    return DHGEEP.load(folder, device="cpu")


@pytest.mark.parametrize("epoch", [1, 4, 6])
def test_after_kill_9_resume_ends_with_the_same_model(start, cli, epoch):
    wait_for_epoch(process := start(*TRAIN, *OFTEN), epoch)
    process.kill()
    process.wait()
    assert "--resume" in cli(*TRAIN).err
    assert "seed changed" in cli(*TRAIN, "--resume", "--seed", 1).err
    assert "resuming after epoch" in cli(*TRAIN, "--resume").err
    assert not Path("model/checkpoint").exists()
    cli(*TRAIN, "--out", "unbroken")
    assert same_weights(load(), load("unbroken"))
    assert load().predict().equals(load("unbroken").predict())
    assert "nothing to resume" in cli(*TRAIN, "--resume").err


def test_ctrl_c_leaves_a_usable_model(start, cli):
    wait_for_epoch(process := start(*TRAIN, *OFTEN), 2)
    process.send_signal(signal.SIGINT)
    _, err = process.communicate(timeout=60)
    assert process.returncode == 130
    assert "saved the last good epoch" in err and "Traceback" not in err
    assert len(load().predict(sources="u0")) == 10
    assert cli(*TRAIN, "--resume").status == 0


@needs_ranks
def test_two_ranks_train_what_one_does_and_only_one_prints(start, cli):
    semantic = [*TRAIN, "--node-dynamics=0", "--graph-dynamics=0", "--batch-size=500", "--learning-rate=0.03"]
    _, err = start(*semantic, launcher=TORCHRUN).communicate(timeout=150)
    assert err.count("saved to model") == 1, err
    cli(*semantic, "--out", "alone")
    torch.testing.assert_close(load().fitted.embeddings, load("alone").fitted.embeddings, atol=0.02, rtol=0)
    out, _ = start("predict", "model", "--device", "cpu", launcher=TORCHRUN).communicate(timeout=150)
    assert out == cli("predict", "model", "--device", "cpu").out


def kill_a_rank(launcher):
    wait_for_epoch(launcher, 2)
    psutil.Process(launcher.pid).children()[-1].kill()
    return launcher.communicate(timeout=150)[1]


@needs_ranks
def test_a_killed_rank_ends_the_job_and_one_process_resumes_it(start, cli):
    kill_a_rank(launcher := start(*TRAIN, *OFTEN, launcher=TORCHRUN))
    assert launcher.returncode != 0
    assert "resuming after epoch" in cli(*TRAIN, "--resume").err
    cli(*TRAIN, "--out", "unbroken")
    assert torch.cosine_similarity(load().fitted.embeddings, load("unbroken").fitted.embeddings).mean() > 0.98


@needs_ranks
def test_torchrun_restarts_from_the_last_checkpoint(start):
    err = kill_a_rank(launcher := start(*TRAIN, *OFTEN, launcher=[*TORCHRUN, "--max-restarts=1"]))
    assert launcher.returncode == 0, err
    assert "resuming after epoch" in err
    assert len(load().predict(sources="u0")) == 10


SLOW_LEADER = """
import datetime, os, sys, time, torch.distributed as dist, dhgeep.cli, dhgeep.model
dist.distributed_c10d.default_pg_timeout = datetime.timedelta(seconds=3)  # stands for torch's 30 minutes
save = dhgeep.DHGEEP.save
dhgeep.DHGEEP.save = lambda *arguments, **options: (time.sleep(5), save(*arguments, **options))
if os.environ["RANK"] == "1" and "--seed" in sys.argv:
    sys.argv[2] = "absent.csv"
dhgeep.cli.main()
"""


@needs_ranks
def test_the_others_wait_for_a_slow_leader_and_any_ranks_error_is_shown(start):
    Path("slow.py").write_text(SLOW_LEADER)
    launcher = start(*TRAIN, launcher=TORCHRUN, program=["slow.py"])
    _, err = launcher.communicate(timeout=150)
    assert launcher.returncode == 0 and load().is_fitted, err
    _, err = start(*TRAIN, "--overwrite", "--seed", "1", launcher=TORCHRUN, program=["slow.py"]).communicate(
        timeout=150
    )
    assert re.search(r"error: absent.csv: no such file.*\(rank 1\)", err)


ON_SIMULATED_GPUS = """
import sys
sys.path.insert(0, {tests!r})
from simulated_gpu import simulated_gpu
import dhgeep

with dhgeep.launched("cpu") as group, simulated_gpu(count=2) as mode:
    model = dhgeep.DHGEEP(dim=8, epochs=2, batch_size=500, device=f"cuda:{{group.rank}}")
    model.fit(dhgeep.TemporalGraph.from_events("events.csv"), group=group, forecaster=False)
    assert mode.calls[group.rank] and not mode.calls[1 - group.rank] and model.is_fitted == group.leads
"""
THROUGH_NCCL = """
import torch, dhgeep
from dhgeep.distributed.exchange import AllToAllExchange
from dhgeep.embedding import trainer

graph = dhgeep.TemporalGraph.from_events("events.csv")
with dhgeep.launched("cuda") as group:
    def embeddings():
        model = dhgeep.DHGEEP(dim=8, epochs=2, validation=0, device=group.device)
        return model.fit(graph, group=group, forecaster=False, intensity=dhgeep.HawkesIntensity(1, 3)).embeddings()

    expected, trainer.exchange_for = embeddings(), AllToAllExchange
    torch.testing.assert_close(embeddings(), expected, rtol=1e-2, atol=1e-3)
    torch.distributed.all_reduce(total := torch.ones(1, device=group.device))
    assert total == 1 and "nccl" in torch.distributed.get_backend()
"""


@needs_ranks
@pytest.mark.parametrize(
    ("program", "ranks"),
    [
        pytest.param(ON_SIMULATED_GPUS.format(tests=str(Path(__file__).parents[1])), 2, id="simulated"),
        pytest.param(THROUGH_NCCL, 1, id="cuda", marks=needs_gpu),
    ],
)
def test_ranks_exchange_rows_on_their_own_gpus(start, program, ranks):
    Path("program.py").write_text(program)
    process = start(launcher=[*TORCHRUN, f"--nproc-per-node={ranks}"], program=["program.py"])
    _, errors = process.communicate(timeout=150)
    assert process.returncode == 0, errors
