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

# The tutorial's shop: monthly exports, in which a negative quantity is a return. Customers have tastes, often come back
# for what goes with their last purchase, and some stop coming.
days, lines = pd.date_range("2024-01-01", "2024-09-07"), []
for number in range(200):
    tastes = np.where(np.arange(44) % 4 == number % 4, 5, 0.5) * rng.gamma(1.5, size=44) * np.linspace(2, 1, 44)
    leaves, basket = rng.integers(120, 230) if rng.random() < 0.2 else len(days), []
    for day in days[:leaves][rng.random(leaves) < rng.uniform(0.015, 0.06)]:
        following = [(p + 4) % 44 for p in basket if rng.random() < 0.4]
        basket = sorted({*following, *rng.choice(44, rng.integers(1, 3), p=tastes / tastes.sum())})
        for p in basket:
            lines.append((day, f"C{number + 101}", f"P{p}", names[p], rng.integers(1, 4)))
            if rng.random() < 0.04:
                lines.append((day + pd.Timedelta(days=5), *lines[-1][1:4], -1))
sales = pd.DataFrame(lines, columns=["Date", "Customer", "Product", "Description", "Quantity"])
sales = sales.sort_values("Date", kind="stable")
for part in ("exports", "nightly"):
    (folder / "tutorial" / part).mkdir(parents=True, exist_ok=True)
for month, own in sales[sales.Date < "2024-09-01"].groupby(sales.Date.dt.strftime("%Y-%m")):
    own.to_csv(folder / f"tutorial/exports/sales-{month}.csv", index=False)
for day in days[days >= "2024-09-01"].strftime("%Y-%m-%d"):
    sales[sales.Date == day].to_csv(folder / f"tutorial/nightly/sales-{day}.csv", index=False)
