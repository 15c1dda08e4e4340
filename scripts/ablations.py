"""What each part of the embedding model adds, and the choice of epsilon and tau.

    python scripts/ablations.py aminer dblp             each part left out, on the test protocols of `reproduce`
    python scripts/ablations.py aminer dblp --weights   a grid of epsilon and tau, on validation data alone

A cell is the mean over the seeds in percent, give or take a 95% t interval.
"""

import argparse

import numpy as np
from scipy import stats

import dhgeep
from dhgeep.evaluation.held_out import HeldOutLinks
from dhgeep.evaluation.paper import CUTS, LINK_TARGETS, RANKING_TABLES
from dhgeep.evaluation.static import LinkTask
from dhgeep.graph.split import cut_at_share

ABLATIONS = {
    "DHGEEP": {},
    "without history": {"instances": 0},
    "without node dynamics": {"node_dynamics": 0},
    "without graph dynamics": {"graph_dynamics": 0},
    "without either": {"node_dynamics": 0, "graph_dynamics": 0},
    "THINE preset, stopped early": {"preset": "thine", "validation": 0.1},
}
WEIGHTS = {
    f"epsilon {epsilon}, tau {tau}": {"node_dynamics": epsilon, "graph_dynamics": tau}
    for epsilon, tau in [(0, 0), (0.1, 0), (1, 0), (10, 0), (0, 0.1), (0, 1), (0, 10), (0.1, 0.1), (1, 1)]
}


def measure(name: str, settings: dict, on_validation: bool, links: bool) -> dict[str, float]:
    graph, cut, figures = dhgeep.datasets.load(name), CUTS[name], {}
    if links:
        task = LinkTask(graph, graph.schema.path(LINK_TARGETS[name]), strict=True, seed=settings["seed"])
        embeddings = dhgeep.DHGEEP(**settings).fit(task.graph, validate=task.validate).fitted.embeddings
        figures["strict AUC"] = task.validate(embeddings) if on_validation else task.test.classify(embeddings)["auc"]
    if on_validation:
        graph = graph.before(cut)
        cut = cut_at_share(graph.ticks(), 0.8)
    history = graph.before(cut)
    for table in RANKING_TABLES:
        target, k = graph.schema.path(table.target), table.ks[0]
        scorer = dhgeep.DHGEEP(**settings).fit(history, [target], forecaster=False).scorer(target, "distance")
        future = HeldOutLinks(graph, history, target, cut, min_partners=table.min_partners)
        measured = future.measure({"own": scorer.full_scoring}, [k], ["all"])["own"]["all"]
        figures[f"{table.name[3:]} P@{k}"] = measured[f"precision@{k}"].mean()
    return figures


def cell(values: list[float]) -> str:
    margin = f" ±{100 * stats.t.ppf(0.975, len(values) - 1) * stats.sem(values):.1f}" if len(values) > 1 else ""
    return f"{100 * np.mean(values):.1f}{margin}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", nargs="+", choices=list(CUTS))
    parser.add_argument("--weights", action="store_true")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--no-links", action="store_true", help="leave out link prediction, which trains longest")
    args = parser.parse_args()
    for name in args.data:
        for row, (variant, settings) in enumerate((WEIGHTS if args.weights else ABLATIONS).items()):
            runs = [measure(name, settings | {"seed": s}, args.weights, not args.no_links) for s in range(args.seeds)]
            if row == 0:
                print(f"\n| {name} | {' | '.join(runs[0])} |\n|{' --- |' * (1 + len(runs[0]))}")
            print(f"| {variant} | {' | '.join(cell([run[m] for run in runs]) for m in runs[0])} |", flush=True)


if __name__ == "__main__":
    main()
