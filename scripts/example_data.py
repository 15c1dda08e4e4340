"""Writes the simulated shop in data/, which the manual's examples use."""

from pathlib import Path

import numpy as np
import pandas as pd

rng, folder = np.random.default_rng(0), Path(__file__).parents[1] / "data"
aisles = np.array(["garden", "kitchen", "music", "sport"])
customer = rng.integers(40, size=900)
product = np.where(rng.random(900) < 0.85, customer % 4 + 4 * rng.integers(10, size=900), rng.integers(40, size=900))
views = pd.DataFrame({"Customer ID": [f"{c:03}" for c in customer], "Product": [f"P{p}" for p in product]})
views["Day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.sort(rng.integers(200, size=900)), "D")
orders = views.sample(500, random_state=0).sort_index()
orders["Order date"] = orders.pop("Day") + pd.to_timedelta(rng.geometric(0.25, 500), "D")
orders["Rating"] = rng.integers(2, 6, 500)
is_later = orders["Order date"] >= "2024-07-01"

orders[~is_later].to_csv(folder / "orders.csv", index=False)
orders[is_later].to_csv(folder / "orders-july.csv", index=False)
views[views.Day < "2024-07-01"].to_csv(folder / "views.csv", index=False)
tags = [aisles[p % 4] + "|gift" * (p % 5 == 0) for p in range(44)]
pd.DataFrame({"Product": [f"P{p}" for p in range(44)], "Tags": tags}).to_csv(folder / "products.csv", index=False)

things = [["spade", "hose", "planter"], ["pan", "kettle", "whisk"], ["drum", "flute", "banjo"], ["ball", "bat", "net"]]
names = [f"{['Red', 'Green', 'Blue', 'Black'][p // 12]} {things[p % 4][p // 4 % 3]}" for p in range(44)]
catalogue = {
    "Product": [f"P{p}" for p in range(44)],
    "Name": names,
    "Tags": tags,
    "Price": rng.integers(4, 60, 44) - 0.01,
}
pd.DataFrame(catalogue).to_csv(folder / "catalogue.csv", index=False)
visits = {"Customer ID": ["ann", "ann", "bob", "bob"], "Product": ["P2", "P6", "P1", "P13"]}
visits["Order date"] = ["2024-07-01", "2024-07-02"] * 2
pd.DataFrame(visits).to_csv(folder / "visitors.csv", index=False)
