"""What a network learns from: pools as they stood at past times, and the links that followed."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from dhgeep.links.gatherer import Gatherer
from dhgeep.links.network import Compression, Features
from dhgeep.links.plan import TARGET_PATH, Plan
from dhgeep.links.priors import log_priors
from dhgeep.links.questions import MOST_FOLLOWED, Questions, answers
from dhgeep.ops.evidence import Pools, pair_fields
from dhgeep.ops.timeline import MEDIUM, UNDECAYED


class Examples(NamedTuple):
    features: Features  # in half precision
    sample_weight: Tensor  # [queries, width]: how many of the pool a kept candidate represents; 0 pads
    linked: Tensor  # [queries, width]: 1 where the link followed
    is_new: Tensor  # [queries, width]: not a past partner
    links: Tensor  # [queries]: all that followed, also outside the pool
    priors: Tensor | None  # [queries, width, priors], where the batch is for judging

    @property
    def columns(self) -> tuple[Tensor, ...]:
        """All that training reads."""
        return *self.features, self.sample_weight, self.linked, self.is_new, self.links

    @classmethod
    def of(cls, columns: Sequence[Tensor]) -> "Examples":
        *features, sample_weight, linked, is_new, links = columns
        return cls(Features(*features), sample_weight, linked, is_new, links, None)

    def split(self, size: int) -> list["Examples"]:
        """Into batches of few shapes, as CUDA graphs need: each is padded to one power of two of tokens."""
        own, width = self.features, self.linked.shape[1]
        starts = width * torch.arange(0, len(self.links) + size, size, device=self.links.device)
        bounds = torch.searchsorted(own.token_pairs // width * width, starts)
        most = int(bounds.diff().max())
        rows = bounds[:-1, None] + torch.arange(most and 1 << (most - 1).bit_length(), device=starts.device)
        is_real, rows = rows < bounds[1:, None], rows.clamp(max=len(own.tokens) - 1)
        tokens = own.tokens[rows], own.token_steps[rows], (own.token_pairs[rows] - starts[:-1, None]).where(is_real, -1)
        by_query = [column.split(size) for column in (*own[:3], *self.columns[len(own) :])]
        return [self.of(parts) for parts in zip(*by_query[:3], *tokens, *by_query[3:], strict=True)]

    def with_columns(self, columns: Sequence[Tensor]) -> "Examples":
        """Just some of the features of pairs, of sources and of tokens."""
        names = ("pairs", "sources", "tokens")
        kept = {name: getattr(self.features, name)[..., own] for name, own in zip(names, columns, strict=True)}
        return self._replace(features=self.features._replace(**kept))


def in_full(features: Features) -> Features:
    return features._replace(pairs=features.pairs.float(), tokens=features.tokens.float())


class Sample(NamedTuple):
    """Some of each pool, and the fields of Examples that tell about them."""

    pools: Pools
    targets: Tensor
    sample_weight: Tensor
    linked: Tensor
    links: Tensor


def samples(
    gatherer: Gatherer, questions: Questions, at_once: int, width: int, rng: np.random.Generator
) -> Iterator[Sample]:
    """Of the questions that have an answer, in a random order."""
    nodes, device = gatherer.timeline.graph.num_nodes, gatherer.device
    order = rng.permutation(len(questions.sources))
    for rows in np.array_split(order, -(-len(order) // at_once)) if len(order) else ():
        own = questions.take(rows)
        places, partners = answers(gatherer.timeline, gatherer.targets, own, MOST_FOLLOWED)
        answered, places, links = np.unique(places, return_inverse=True, return_counts=True)
        if len(answered):
            queries = own.take(answered).queries(device)
            pools = gatherer.pools(queries)
            linked = is_listed(torch.from_numpy(places * nodes + partners).to(device), pools.candidates, nodes)
            kept, sample_weight = _subsample(pools, linked, width, rng)
            linked, counts = linked.gather(1, kept) & (sample_weight > 0), torch.from_numpy(links).to(sample_weight)
            pools = gatherer.completed(queries, _narrowed(pools, kept))
            yield Sample(pools, queries.targets, sample_weight, linked, counts)


def is_listed(keys: Tensor, columns: Tensor, width: int) -> Tensor:
    """Whether sorted `keys`, each a row * width + a column, have the `columns` [rows, n]. They never have -1."""
    if len(keys) == 0:
        return torch.zeros_like(columns, dtype=torch.bool)
    asked = columns + width * torch.arange(len(columns), device=columns.device)[:, None]
    return (keys[torch.searchsorted(keys, asked).clamp_(max=len(keys) - 1)] == asked) & (columns >= 0)


def batch_of(sample: Sample, plan: Plan, compression: Compression, is_judged: bool) -> Examples:
    pools = sample.pools
    priors = log_priors(plan, pools) if is_judged else None
    is_new = pools.mass[:, :, TARGET_PATH, UNDECAYED] == 0
    features = compression(pools, sample.targets.long(), torch.arange(len(plan.steps), device=is_new.device))
    features = features._replace(pairs=features.pairs.half(), tokens=features.tokens.half())
    return Examples(features, sample.sample_weight, sample.linked.float(), is_new, sample.links, priors)


def _subsample(pools: Pools, linked: Tensor, width: int, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """Keeps the true links and the likelier rivals, weighted so that sums over the pool stay unbiased.

    This is priority sampling (Duffield, Lund and Thorup, 2007).
    """
    real = pools.candidates >= 0
    is_chance = pools.pairs.new_tensor([field == "path chance" for field in pair_fields(pools.mass.shape[2])])
    promise = [pools.pairs @ is_chance, pools.popularity[..., MEDIUM]]
    promise.append(pools.more_pairs.sum(2).square())
    reached, popular, succeeding = (part / part.sum(1, keepdim=True).clamp(min=1e-30) for part in promise)
    rival = (reached + succeeding + 0.3 * popular + 0.3 / real.shape[1]).sqrt() * real
    # True links are all kept, unless they are so many that they would crowd out the rivals.
    links = linked.sum(1, keepdim=True)
    link_weight = torch.where(links <= width // 3, 1e6, rival.sum(1, keepdim=True) / links)
    weight = rival.where(~linked, link_weight.maximum(rival))
    uniform = torch.from_numpy(1 - rng.random(real.shape, np.float32)).to(weight.device)
    best = pad(weight / uniform, (0, width)).topk(width + 1)
    places = best.indices[:, :-1].clamp(max=real.shape[1] - 1)
    sample_weight = (best.values[:, -1:] / weight.gather(1, places)).clamp(min=1)
    return places, sample_weight.where(best.values[:, :-1] > 0, 0)


def _narrowed(pools: Pools, places: Tensor) -> Pools:
    """With the candidates at `places` [queries, n] alone."""
    (queries, width), device = pools.candidates.shape, places.device
    renumbered = pools.token_keys.new_full((queries, width + 1), -1)  # the last column is for no token
    numbers = torch.arange(places.shape[1], dtype=torch.int32, device=device).expand_as(places)
    renumbered.scatter_reduce_(1, places, numbers, "amin", include_self=False)
    old, *others = pools.token_keys.unbind(2)
    keys = torch.stack([renumbered.gather(1, old.long() % (width + 1)), *others], dim=2)
    flat = (places + width * torch.arange(queries, device=device)[:, None]).flatten()
    pairs, more = (
        own.flatten(0, 1).index_select(0, flat).unflatten(0, places.shape) for own in (pools.pairs, pools.more_pairs)
    )
    return pools._replace(candidates=pools.candidates.gather(1, places), pairs=pairs, token_keys=keys, more_pairs=more)
