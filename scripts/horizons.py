"""The time of `predict --horizon` and of `forecast`, over that of a plain `predict` for all sources.

    python scripts/horizons.py MODEL HORIZON

Each is the best of three, in turns. Python's call is the first on a loaded model; the command line's is a process.
"""

import subprocess
import sys
import tempfile
import time

import pandas as pd

import dhgeep

folder, horizon = sys.argv[1:]
CALLS = {
    "predict": lambda model: model.predict(),
    f"predict --horizon {horizon}": lambda model: model.predict(horizon=horizon),
    f"forecast --horizon {horizon}": lambda model: model.forecast(horizon),
}


def seconds(function, *arguments, **options):
    began = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - began


with tempfile.TemporaryDirectory() as out:
    rows = []
    for verb, call in [*CALLS.items()] * 3:
        command = [sys.executable, "-m", "dhgeep", *verb.split(), folder, "--out", f"{out}/result.parquet"]
        process = seconds(subprocess.run, command, check=True, capture_output=True)
        rows.append({"verb": verb, "Python": seconds(call, dhgeep.DHGEEP.load(folder)), "command line": process})
best = pd.DataFrame(rows).groupby("verb", sort=False).min()
print(best.join((best / best.iloc[0]).add_suffix(", ratio")).round(2).to_string())
