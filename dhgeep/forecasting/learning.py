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
CAUTION = 1.0  # standard errors
MOST_JUDGED = 3000


def learn(network: Forecaster, examples: Examples, seed: int, on_step: Callable[[float], None]) -> dict[str, float]:
    """Returns the validation NDCG@10, within the pool, of the best heuristic and of the result."""
    generator, device = torch.Generator().manual_seed(seed), examples.pair.device
    count = len(examples.links)
    judged = Examples(*(field[torch.linspace(0, count - 1, min(count, MOST_JUDGED)).long()] for field in examples))
    network.pair.adapt(judged.pair[judged.stands_for > 0])
    network.source.adapt(judged.source)

    steps = min(max(PASSES * count // BATCH, STEPS[0]), STEPS[1])
    passes = [torch.randperm(count, generator=generator) for _ in range(steps * BATCH // count + 1)]
    order = torch.cat(passes).to(device)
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
    labels, offsets = examples.linked * examples.stands_for, _log(examples.stands_for)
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

    best = surest(list(examples.heuristics.unbind(2)), int(network.heuristic))
    prior = examples.heuristics[..., best]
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
