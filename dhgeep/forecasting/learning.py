"""Trains the forecaster's networks, and lets validation weigh them against the best heuristic."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, pad

from dhgeep.forecasting.examples import Examples
from dhgeep.nn.forecaster import MEMBERS, Forecaster
from dhgeep.training.table import DenseAdam, flattened

BATCH = 64
PASSES = 12
STEPS = (60, 700)  # the fewest and the most
RATE = 0.01
WEIGHT_DECAY = 0.5
NOISE = 0.15  # on the features, so that a candidate cannot be told by its exact counts
MOST_JUDGED = 3000


def learn(network: Forecaster, examples: Examples, seed: int, on_step: Callable[[float], None]) -> dict[str, float]:
    """Returns the validation NDCG@10, within the pool, of the best heuristic and of the result."""
    generator, device = torch.Generator().manual_seed(seed), examples.pair.device
    count = len(examples.links)
    judged = Examples(*(field[torch.linspace(0, count - 1, min(count, MOST_JUDGED)).long()] for field in examples))
    network.pair.adapt(judged.pair[judged.stands_for > 0])
    network.source.adapt(judged.source)

    steps = min(max(PASSES * count // BATCH, STEPS[0]), STEPS[1])
    order = torch.cat([torch.randperm(count, generator=generator) for _ in range(steps * BATCH // count + 1)]).to(
        device
    )
    noise = NOISE * torch.randn((3 * BATCH, *examples.pair.shape[1:]), generator=generator).to(device)
    # A source with many links counts for more, though not in proportion.
    weights = examples.links.rsqrt() / examples.links.sqrt().mean()
    labels, offsets = examples.linked * examples.stands_for, _log(examples.stands_for)
    sees = (_fold(examples.node) != torch.arange(MEMBERS, device=device)[:, None]) * weights
    outside = 1 - (labels.sum(1) / examples.links).clamp(max=1)
    optimiser = DenseAdam(network)
    for step, rows in enumerate(order.split(BATCH)[:steps]):
        shift = step * 37 % (2 * BATCH)
        pair = examples.pair.index_select(0, rows).add_(noise[shift : shift + BATCH])
        with torch.enable_grad():
            members, rest = network.members(pair, examples.source[rows])
            members = members.contiguous()
            log_shares = members - (members + offsets[rows]).logsumexp(2, keepdim=True)
            choice = -((log_shares * labels[rows]).sum(2) * sees[:, rows]).mean()
            loss = choice + binary_cross_entropy_with_logits(rest, outside[rows])
        grads = torch.autograd.grad(loss, optimiser.parameters)
        optimiser.step(flattened(grads), RATE * min((step + 1) / 20, 1 - step / steps), step + 1, WEIGHT_DECAY)
        on_step((step + 1) / steps)
    return _set_blend(network, judged)


def _fold(nodes: Tensor) -> Tensor:
    """The member that never learns from each source."""
    return (nodes.long() * 0x9E3779B1 >> 16) % MEMBERS


def _log(stands_for: Tensor) -> Tensor:
    return stands_for.log().clamp(min=-1e4)


def _ndcg(logits: Tensor, examples: Examples) -> Tensor:
    """Each source's NDCG@10, as the mean of that over all candidates and that over new ones.

    A kept candidate takes as many places as it stands for.
    """
    order = logits.argsort(dim=1, descending=True, stable=True)
    stands_for, linked, is_new = (f.gather(1, order) for f in (examples.stands_for, examples.linked, examples.is_new))
    gained = pad((1 / torch.arange(2, 12, device=logits.device).log2()).cumsum(0), (1, 0))
    figure = logits.new_zeros(len(logits))
    for places in (stands_for, stands_for * is_new):
        ends = places.cumsum(1)
        after, before = (gained[edge.round().clamp(max=10).long()] for edge in (ends, ends - places))
        links = examples.links - ((stands_for - places) * linked).sum(1)
        figure += ((after - before) * linked).sum(1) / gained[links.round().clamp(1, 10).long()] / 2
    return figure


@torch.no_grad()
def _set_blend(network: Forecaster, examples: Examples) -> dict[str, float]:
    """The networks are judged on the sources that they were blind to, and get weight only for a clear gain."""
    members, _ = network.members(examples.pair, examples.source)
    unseen = members[_fold(examples.node), torch.arange(len(examples.node))]
    # With few links the figures are mostly noise, so the default gets a head start.
    figures = torch.stack([_ndcg(logits, examples).mean() for logits in examples.heuristics.unbind(2)])
    figures[network.heuristic] += 0.3 * figures.max() / len(examples.node) ** 0.5
    best = int(figures.argmax())
    prior, labels = examples.heuristics[..., best], examples.linked * examples.stands_for

    def likelihood(sharpness: float) -> float:
        logits = sharpness * prior
        return float((labels * (logits - (logits + _log(examples.stands_for)).logsumexp(1, keepdim=True))).sum())

    sharpness = max((0.05, 0.1, 0.15, 0.2, 0.3, 0.45, 0.7, 1.0), key=likelihood)
    baseline = _ndcg(prior, examples)
    sources = len(examples.node.unique())

    def assured_gain(trust: float) -> float:
        gains = _ndcg((1 - trust) * sharpness * prior + trust * unseen, examples) - baseline
        return float(gains.mean() - (gains.std(correction=0) + 0.1 * trust) / sources**0.5)

    trust = max((0.0, 0.25, 0.5, 0.75, 1.0), key=assured_gain)
    network.heuristic.fill_(best)
    network.blend.copy_(torch.tensor([(1 - trust) * sharpness, trust]))
    blended = _ndcg((1 - trust) * sharpness * prior + trust * unseen, examples)
    return {"heuristic": float(baseline.mean()), "forecaster": float(blended.mean())}
