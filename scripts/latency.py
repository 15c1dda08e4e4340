"""For benchmark.py: the seconds to rank for all DBLP authors, for one, and for one at a new time, from a loaded model.

python scripts/latency.py MODEL DEVICE TARGET TRAINED_TARGETS...
"""

import json
import sys
import timeit
from pathlib import Path

import numpy as np

import dhgeep

folder, device, target, *targets = sys.argv[1:]
if not Path(folder).exists():
    dhgeep.DHGEEP(device=device).fit(dhgeep.datasets.load("dblp"), targets).save(folder)
model = dhgeep.DHGEEP.load(folder, device=device)
ids = iter(np.random.default_rng(0).choice(model.graph.ids["author"].to_pylist(), 1050).tolist())
years = iter(range(2030, 2080))
calls = [
    (lambda: model.predict(target), 1),
    (lambda: model.predict(target, next(ids)), 1000),
    (lambda: model.predict(target, next(ids), at=next(years)), 50),
]
print(json.dumps([timeit.timeit(call, number=count) / count for call, count in calls]))
