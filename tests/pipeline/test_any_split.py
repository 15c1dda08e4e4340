"""However a log is split into files and updates, and however it is spelled, the model has its events or refuses."""

import random
from collections import Counter

import pandas as pd
from helpers import quick

from dhgeep import DHGEEP, Columns, InputError, TemporalGraph

SEEDS = 40
RELATIONS = ["buys", "views"]
START = pd.Timestamp("2024-03-28 12:00")  # shortly before summer time, and a new month

IDS = [int, float, str, "{}.0".format, " {} ".format, "{:03}".format]
TIMES = [
    (lambda time: time, None),
    (lambda time: time.isoformat(), None),
    (lambda time: int(time.timestamp()), None),
    (lambda time: time.timestamp(), None),
    (lambda time: int(time.timestamp()) * 1000, None),
    (lambda time: int(time.strftime("%Y%m%d%H")), None),
    (lambda time: f"{time} UTC", None),
    (lambda time: time.tz_localize("UTC").tz_convert("Europe/Paris").isoformat(), None),
    (lambda time: time.strftime("%d/%m/%Y %I:%M %p"), "%d/%m/%Y %I:%M %p"),
]
FORMATS = {
    "csv": lambda rows, file: rows.to_csv(file, index=False),
    "tsv": lambda rows, file: rows[rows.columns[::-1]].to_csv(file, sep="\t"),
    "parquet": lambda rows, file: rows.to_parquet(file),
    "jsonl": lambda rows, file: rows.to_json(file, orient="records", lines=True, date_format="iso"),
}


def write_part(rng, folder, number, rows, habits):
    """A file for each relation, mostly in the log's own spelling. Yields each with its relation and time format."""
    ids, (times, pattern) = (rng.choice(options) if rng.random() < 0.15 else habit for habit, options in habits)
    for relation in sorted({row[1] for row in rows}):
        own = [(ids(s), ids(d), times(START + pd.Timedelta(hours=t))) for s, r, d, t in rows if r == relation]
        ending = rng.choice(sorted(FORMATS))
        (file := folder / relation / f"{number}.{ending}").parent.mkdir(parents=True, exist_ok=True)
        FORMATS[ending](pd.DataFrame(own, columns=["src", "dst", "time"]), file)
        yield file, relation, pattern


def events_of(graph):
    assert all(len({float(name) for name in ids.to_pylist()}) == len(ids) for ids in graph.ids.values())
    a_second = graph.clock.duration("1s")
    return Counter(
        (
            int(float(graph.ids["user"][src].as_py())),
            relation.name,
            int(float(graph.ids["item"][dst].as_py())),
            (tick / a_second - START.timestamp()) / 3600,
        )
        for relation, edges in graph.edges.items()
        for src, dst, tick in zip(edges.src, edges.dst, edges.time, strict=True)
    )


def model_of(log, rng, folder):
    """Two parts of the log are trained on, and two are updates. One of the four then comes a second time."""
    parts = [0, 0, *(rng.randrange(4) for _ in log[2:])]
    habits = [(rng.choice(options), options) for options in (IDS, TIMES)]
    files = []
    for part in range(4):
        rows = [row for row, own in zip(log, parts, strict=True) if own == part]
        files.append(list(write_part(rng, folder / ("train" if part < 2 else "new"), part, rows, habits)))
    options = {"src_type": "user", "dst_type": "item"}
    tables = [(file.parent, Columns(relation=name, time_format=pattern, **options)) for file, name, pattern in files[0]]
    quick(TemporalGraph.from_tables(tables)).save(folder / "model")
    model = DHGEEP.load(folder / "model", device="cpu")
    for part in (files[2], files[3], rng.choice(files)):
        model.update([file for file, _, _ in part])
    return model


def test_the_model_has_the_events_of_the_log_or_the_input_is_refused(tmp_path):
    refusals = []
    for seed in range(SEEDS):
        rng = random.Random(seed)
        # Its rows are distinct: one that comes in two files may be one event or two, and only the user knows.
        rows = {(rng.randint(1, 6), rng.choice(RELATIONS), rng.randint(1, 4), rng.randrange(150)) for _ in range(20)}
        log = [(9, relation, 9, 0) for relation in RELATIONS] + sorted(rows)
        try:
            model = model_of(log, rng, tmp_path / str(seed))
        except InputError as error:
            refusals.append(str(error))
        else:
            assert events_of(model.graph) == Counter(log), seed
    assert 0 < len(refusals) < SEEDS / 2
    assert [message for message in refusals if " --" not in message] == []
