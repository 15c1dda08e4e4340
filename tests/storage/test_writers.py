"""No work is lost where writers meet, and no file is replaced that was only to be added to."""

import errno
import fcntl
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from helpers import QUICK, python, shop

import dhgeep.model
from dhgeep import DHGEEP, DhgeepError
from dhgeep.cli import run


def event(user):
    return shop().tail(1).assign(src=user)


def users(folder):
    return set(DHGEEP.load(folder).graph.ids["user"].to_pylist())


def during_an_update(monkeypatch, folder, other_command):
    """Runs an update that, once it has loaded the model, gives another command the time to finish."""
    event("new").to_csv(file := folder.with_name("new.csv"), index=False)
    statuses, updated = [], dhgeep.model.updated
    other = threading.Thread(target=lambda: statuses.append(run([str(word) for word in other_command])))

    def slowly(*arguments):
        if other.ident is None:
            other.start()
            other.join(timeout=2)
        return updated(*arguments)

    monkeypatch.setattr(dhgeep.model, "updated", slowly)
    statuses.append(run(["update", str(folder), str(file)]))
    other.join()
    return statuses


def test_a_training_that_ends_during_an_update_stands(monkeypatch, folder, tmp_path):
    event("retrained").to_csv(tmp_path / "all.csv", index=False)
    train = ["train", tmp_path / "all.csv", "--out", folder, "--overwrite", *QUICK]
    assert during_an_update(monkeypatch, folder, train) == [0, 0]
    assert users(folder) == {"retrained"}


def test_two_updates_are_both_kept_where_a_lock_needs_a_writable_file(monkeypatch, folder, tmp_path):
    flock = fcntl.flock

    def as_on_nfs(descriptor, mode):
        if mode & fcntl.LOCK_EX and fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
            raise OSError(errno.EBADF, "Bad file descriptor")
        flock(descriptor, mode)

    monkeypatch.setattr(fcntl, "flock", as_on_nfs)
    event("other").to_csv(tmp_path / "other.csv", index=False)
    assert during_an_update(monkeypatch, folder, ["update", folder, tmp_path / "other.csv"]) == [0, 0]
    assert {"new", "other"} < users(folder)


def test_without_locks_a_model_is_read_but_not_written(monkeypatch, folder):
    def no_locks(descriptor, mode):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", no_locks)
    with pytest.raises(DhgeepError, match="cannot lock"):
        DHGEEP.load(folder).save(folder, overwrite=True)


def test_many_processes_that_update_at_once_lose_nothing(folder):
    script = """if True:
        import os, sys, torch, dhgeep.model
        from dhgeep.cli import run
        torch.set_num_threads(1)
        for file in sys.argv[2:]:
            if os.fork() == 0:
                os._exit(run(["update", sys.argv[1], file]) + run(["export", sys.argv[1], "--out", file + ".npz"]))
        sys.exit(any(os.wait()[1] for _ in sys.argv[2:]))
    """
    files = [folder.with_name(f"{number}.csv") for number in range(6)]
    for file in files:
        event("new" + file.stem).to_csv(file, index=False)
    finished = python("-c", script, folder, *files)
    assert finished.returncode == 0, finished.stderr
    assert {"new" + file.stem for file in files} < users(folder)


def test_threads_that_update_one_model_lose_nothing(shop_model):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(shop_model.update, map(event, "abcd")))
    assert shop_model.graph.num_events == 3004


def test_an_update_is_not_saved_over_one_that_it_never_saw(folder, tmp_path):
    one, other = DHGEEP.load(folder), DHGEEP.load(folder)
    one.update(event("a")).save(folder, overwrite=True)
    one.update(event("b")).save(folder, overwrite=True)
    with pytest.raises(DhgeepError, match="load it and update again"):
        other.update(event("c")).save(folder, overwrite=True)
    other.save(tmp_path / "elsewhere")
    assert {"a", "b"} < users(folder)


def test_a_load_that_meets_a_save_gives_the_new_model(monkeypatch, folder, shop_model):
    import safetensors.torch

    load_file, saves = safetensors.torch.load_file, [shop_model.update(event("new"))]

    def after_a_save(*arguments):
        while saves:
            saves.pop().save(folder, overwrite=True)
        return load_file(*arguments)

    monkeypatch.setattr(safetensors.torch, "load_file", after_a_save)
    assert "new" in users(folder)


def test_standard_output_by_name_is_appended_to(shop_folder, tmp_path):
    (file := tmp_path / "all.csv").write_text("earlier\n")
    with file.open("a") as output:
        command = [sys.executable, "-m", "dhgeep", "predict", shop_folder, "--top", "1", "--out", "/dev/stdout"]
        subprocess.run(command, stdout=output, check=True, timeout=200)
    lines = file.read_text().splitlines()
    assert (lines[:2], len(lines)) == (["earlier", "src,rank,dst_type,dst,score"], 62)


@pytest.mark.parametrize(
    "line",
    [
        "predict MODEL --out loop.csv",
        "predict MODEL --sources loop.csv --out mine.csv",
        "report MODEL --out loop.csv",
        "update MODEL mine.csv --out loop.csv",
        "update loop.csv mine.csv",
        "train mine.csv --out loop.csv",
        "train loop.csv",
    ],
)
def test_a_loop_of_links_is_one_line(cli, shop_folder, line):
    Path("loop.csv").symlink_to("loop.csv")
    event("new").to_csv("mine.csv", index=False)
    status, _, err = cli(*line.replace("MODEL", str(shop_folder)).split())
    assert (status, err.count("\n")) == (1, 1) and "loop.csv" in err
