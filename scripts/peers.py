"""Other tools on the same splits as `dhgeep evaluate`. Needs `pip install -e ".[bench]"`.

    python scripts/peers.py DATA TARGET CUT --k 5 [--min-partners 10] [--new-only]

Prints a row of precision@k. ALS and the heuristics are tuned on the last fifth of the history.
"""

import argparse
import itertools

import numpy as np
import scipy.sparse as sp
import torch
from threadpoolctl import threadpool_limits

import dhgeep
from dhgeep._runtime.backend import dgl
from dhgeep.evaluation import baselines
from dhgeep.evaluation.held_out import HeldOutLinks
from dhgeep.graph.partners import Partners, target_times
from dhgeep.graph.split import cut_at_share
from dhgeep.io.bounds import to_tick
from dhgeep.ranking.scorer import DistanceScorer
from dhgeep.ranking.scores import in_dense_parts

WALKS, LENGTH = 15, 30


def both_ways(graph):
    """The graph as DGL's own samplers need it: with each reverse as a relation, named ^name."""
    edges = {}
    for step, edge_type in zip(graph.schema.steps, dhgeep.message_types(graph), strict=True):
        own = step.along(graph.edges)
        edges[edge_type] = (torch.from_numpy(own.src).long(), torch.from_numpy(own.dst).long())
    return dgl.heterograph(edges, graph.counts)


def pyg_sampler(graph, cycle, starts):
    """The loop of MetaPath2Vec's own sampler, without its cutting into windows."""
    from torch_geometric.nn import MetaPath2Vec
    from torch_geometric.nn.models.metapath2vec import sample

    kinds = [graph.to_canonical_etype(name) for name in cycle]
    counts = {kind: graph.num_nodes(kind) for kind in graph.ntypes}
    model = MetaPath2Vec(
        {k: torch.stack(graph.edges(etype=k)) for k in kinds[:2]}, 1, kinds[:2], len(cycle), 2, num_nodes_dict=counts
    )

    def walk():
        steps = [starts]
        for k in kinds:
            tables = model.rowptr_dict[k], model.col_dict[k], model.rowcount_dict[k]
            steps.append(sample(*tables, steps[-1], num_neighbors=1, dummy_idx=model.dummy_idx).view(-1))
        return torch.stack(steps, dim=-1)

    return walk


def metapath2vec(graph):
    """15 DGL walks of 30 steps from every node, shared among the meta-paths, and an epoch of gensim's skip-gram."""
    from gensim.models import Word2Vec

    theirs, sentences = both_ways(graph), []
    for kind, count in graph.counts.items():
        turns = [path[i:] + path[:i] for path in graph.metapaths for i, step in enumerate(path) if step.start == kind]
        for path in itertools.islice(itertools.cycle(turns), WALKS):
            steps = (path * LENGTH)[:LENGTH]
            walks, _ = dgl.sampling.random_walk(
                theirs, torch.arange(count), metapath=[graph.schema.spell([s]) for s in steps]
            )
            first_rows = torch.tensor([graph.rows[kind].start, *(graph.rows[step.end].start for step in steps)])
            sentences += [walk[walk >= 0].tolist() for walk in (walks + first_rows).where(walks >= 0, -1).numpy()]
    np.random.default_rng(0).shuffle(sentences)
    model = Word2Vec(sentences, vector_size=100, sg=1, min_count=1, epochs=1, workers=torch.get_num_threads())
    table = torch.zeros(graph.num_nodes, 100)
    table[model.wv.index_to_key] = torch.from_numpy(model.wv.vectors)
    return table


def als(links, threads=0, **settings):
    from implicit.als import AlternatingLeastSquares

    with threadpool_limits(1, "blas"):  # as its documentation asks
        model = AlternatingLeastSquares(num_threads=threads, random_state=0, use_gpu=False, **settings)
        model.fit(sp.csr_matrix(links, dtype=np.float32), show_progress=False)
    return model


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("data", "target", "cut"):
        parser.add_argument(name, nargs=None if name == "data" else "?")
    parser.add_argument("--k", type=int, default=10)
    parser.add_argument("--min-partners", type=int, default=1)
    parser.add_argument("--new-only", action="store_true")
    parser.add_argument("--only-metapath2vec", action="store_true", help="train it on all the data, to be timed")
    args = parser.parse_args()
    graph = dhgeep.load_data(args.data).graph
    if args.only_metapath2vec:
        metapath2vec(graph)
        return
    target, cut, links = (
        graph.schema.path(args.target),
        to_tick(graph.clock, args.cut),
        "new" if args.new_only else "all",
    )
    history = graph.before(cut)

    def precision(future, score):
        return 100 * future.measure({"own": score}, [args.k], [links])["own"][links][f"precision@{args.k}"].mean()

    def als_scores(past, **settings):
        model = als(Partners(past, target).of(np.arange(past.counts[target[0].start])), **settings)
        return in_dense_parts(
            lambda sources: model.user_factors[sources] @ model.item_factors.T, len(model.item_factors)
        )

    earlier = history.before(inner_cut := cut_at_share(target_times(history, target), 0.8))
    validation = HeldOutLinks(history, earlier, target, inner_cut, min_partners=args.min_partners)
    grid = [{"factors": factors, "alpha": alpha, "regularization": 10} for factors in (32, 128) for alpha in (2, 20)]
    best = max(grid, key=lambda settings: precision(validation, als_scores(earlier, **settings)))
    vectors = metapath2vec(history)
    scorers = baselines.tuned(history, target)
    scorers["ALS"] = als_scores(history, **best)
    scorers["metapath2vec, distance"] = DistanceScorer(history, vectors, target).full_scoring
    scorers["metapath2vec, cosine"] = DistanceScorer(
        history, torch.nn.functional.normalize(vectors), target
    ).full_scoring
    model = dhgeep.DHGEEP().fit(history, [target])
    scorers |= {name: model.scorer(target, name).full_scoring for name in ("distance", "forecaster")}
    future = HeldOutLinks(graph, history, target, cut, min_partners=args.min_partners)
    print("| " + " | ".join(f"{name} {precision(future, score):.1f}" for name, score in scorers.items()) + " |")


if __name__ == "__main__":
    main()
