import shutil
from collections import namedtuple

import hypothesis
import pytest
import torch
from helpers import needs_gpu, shop

import dhgeep
from dhgeep.cli import run

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
hypothesis.settings.load_profile("seeded")

Run = namedtuple("Run", "status out err")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)], scope="session")
def device(request):
    return torch.device("cuda", 0) if request.param == "cuda" else torch.device("cpu")


@pytest.fixture
def threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs the command line in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        capsys.readouterr()
        status = run([str(argument) for argument in arguments])
        return Run(status, *capsys.readouterr())

    return call


@pytest.fixture
def write(tmp_path):
    """Writes text or bytes to a file, in folders of its name."""

    def to_file(name, content):
        (file := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return file

    return to_file


@pytest.fixture
def read(write):
    return lambda text, name="events.csv", **columns: dhgeep.TemporalGraph.from_events(write(name, text), **columns)


@pytest.fixture(scope="session")
def demo():
    return dhgeep.datasets.simulate(1000)[0]


@pytest.fixture(scope="session")
def shop_folder(tmp_path_factory):
    """A saved model of helpers.shop. Tests that change it work on a copy."""
    folder = tmp_path_factory.mktemp("shop") / "model"
    dhgeep.DHGEEP(dim=16, epochs=3, device="cpu").fit(dhgeep.TemporalGraph.from_events(shop()), "buys").save(folder)
    return folder


@pytest.fixture
def shop_model(shop_folder):
    return dhgeep.DHGEEP.load(shop_folder, device="cpu")


@pytest.fixture
def folder(shop_folder, tmp_path):
    """A copy of the shop's model, which a test may change."""
    return shutil.copytree(shop_folder, tmp_path / "model")
