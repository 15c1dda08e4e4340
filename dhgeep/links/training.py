"""Trains the forecaster's networks, and lets validation weigh them against the best prior."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from dhgeep.embedding.table import DenseAdam, flattened
from dhgeep.links.examples import Examples
from dhgeep.links.network import MEMBERS, Forecaster
from dhgeep.ranking.metrics import discounted_gain, ndcg

BATCH = 64
PASSES = 12
STEPS = (60, 700)  # the fewest and the most
RATE = 0.01
WEIGHT_DECAY = 0.5
NOISE = 0.15  # on the features, so that a candidate cannot be told by its exact counts
CAUTION = 1.0  # standard errors
MOST_JUDGED = 3000
TOP = 10


def learn(network: Forecaster, examples: Examples, seed: int, on_step: Callable[[float], None]) -> dict[str, float]:
    """Returns the validation NDCG@10, within the pool, of the best prior and of the result."""
    generator, device = torch.Generator().manual_seed(seed), examples.pair.device
    count = len(examples.links)
    judged = Examples(*(field[torch.linspace(0, count - 1, min(count, MOST_JUDGED)).long()] for field in examples))
    network.pair.adapt(judged.pair[judged.sample_weight > 0])
    network.source.adapt(judged.source)

    steps = min(max(PASSES * count // BATCH, STEPS[0]), STEPS[1])
    passes = [torch.randperm(count, generator=generator) for _ in range(steps * BATCH // count + 1)]
    order = torch.cat(passes).to(device)
    noise = NOISE * torch.randn((3 * BATCH, *examples.pair.shape[1:]), generator=generator).to(device)
    # A source with many links counts for more, though not in proportion.
    weights = examples.links.rsqrt() / examples.links.sqrt().mean()
    labels, offsets = examples.linked * examples.sample_weight, _log(examples.sample_weight)
    is_in_training_folds = _fold(examples.node) != torch.arange(MEMBERS, device=device)[:, None]
    member_weights = is_in_training_folds * weights
    outside = 1 - (labels.sum(1) / examples.links).clamp(max=1)
    optimiser = DenseAdam(network)
    for step, rows in enumerate(order.split(BATCH)[:steps]):
        shift = step * 37 % (2 * BATCH)
        pair = examples.pair.index_select(0, rows).add_(noise[shift : shift + BATCH])
        with torch.enable_grad():
            members, rest = network.members(pair, examples.source[rows])
            members = members.contiguous()
            log_shares = members - (members + offsets[rows]).logsumexp(2, keepdim=True)
            choice = -((log_shares * labels[rows]).sum(2) * member_weights[:, rows]).mean()
            loss = choice + binary_cross_entropy_with_logits(rest, outside[rows])
        grads = torch.autograd.grad(loss, optimiser.parameters)
        rate = RATE * min((step + 1) / 20, 1 - step / steps)  # a linear warm-up, then a linear decay
        optimiser.step(flattened(grads), rate, step + 1, WEIGHT_DECAY)
        on_step((step + 1) / steps)
    return _set_blend(network, judged)


def _fold(nodes: Tensor) -> Tensor:
    """The member that never learns from each source."""
    return (nodes.long() * 0x9E3779B1 >> 16) % MEMBERS


def _log(sample_weight: Tensor) -> Tensor:
    return sample_weight.log().clamp(min=-1e4)


def _ndcg(logits: Tensor, examples: Examples) -> Tensor:
    """Each source's NDCG@10, as the mean of that over all candidates and that over new ones.

    A kept candidate takes as many places as its sample weight.
    """
    order = logits.argsort(dim=1, descending=True, stable=True)
    columns = (examples.sample_weight, examples.linked, examples.is_new)
    sample_weight, linked, is_new = (column.gather(1, order).cpu().numpy() for column in columns)
    figures = []
    for places in (sample_weight, sample_weight * is_new):
        ends = places.cumsum(1)
        gains = discounted_gain(ends.round(), TOP) - discounted_gain((ends - places).round(), TOP)
        links = examples.links.cpu().numpy() - ((sample_weight - places) * linked).sum(1)
        figures.append(ndcg((gains * linked).sum(1), links.round(), TOP))
    return torch.from_numpy((figures[0] + figures[1]) / 2)


@torch.no_grad()
def _set_blend(network: Forecaster, examples: Examples) -> dict[str, float]:
    """Each network is judged on its held-out fold of the sources, and they get weight only for a clear gain."""
    members, _ = network.members(examples.pair, examples.source)
    unseen = members[_fold(examples.node), torch.arange(len(examples.node))]
    labels, offsets = examples.linked * examples.sample_weight, _log(examples.sample_weight)
    sources = len(examples.node.unique())

    def sharpness(logits: Tensor) -> float:
        """The factor that makes shares of them likeliest."""
        factors = (0.05 * 1.2**power for power in range(26))
        return max(
            factors, key=lambda f: float((labels * (f * logits - (f * logits + offsets).logsumexp(1, True))).sum())
        )

    def surest(options: list[Tensor], default: int) -> int:
        """The option whose gain over the default is highest at its lower bound: few links give noisy figures."""
        figures = torch.stack([_ndcg(logits, examples) for logits in options])
        gains = figures - figures[default]
        assured = gains.mean(1) - CAUTION * gains.std(1, correction=0) / sources**0.5
        return int(assured.argmax()) if assured.max() > 0 else default

    best = surest(list(examples.priors.unbind(2)), int(network.heuristic))
    prior = examples.priors[..., best]
    factor = sharpness(prior)
    weights = torch.tensor([[(1 - trust) * factor, trust] for trust in (0, 0.25, 0.5, 0.75, 1)])
    blends = [own * prior + trust * unseen for own, trust in weights.tolist()]
    chosen = surest(blends, 0)
    network.heuristic.fill_(best)
    network.blend.copy_(weights[chosen] * sharpness(blends[chosen]))
    return {
        "heuristic": float(_ndcg(prior, examples).mean()),
        "forecaster": float(_ndcg(blends[chosen], examples).mean()),
    }
