"""Measures a network and the priors on examples, and weighs them against each other."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from dhgeep.links.examples import Examples, in_full
from dhgeep.links.forecaster import Blend
from dhgeep.links.network import Network
from dhgeep.links.priors import DEFAULT_PRIOR, PRIORS
from dhgeep.ranking.metrics import discounted_gain, ndcg

TOP = 10


def assured(gains: Tensor, standard_errors: float = 2) -> float:
    """The mean gain at its lower bound: few links give noisy figures."""
    return float(gains.mean() - standard_errors * gains.std(correction=0) / len(gains) ** 0.5)


def choice_loss(logits: Tensor, batch: Examples) -> Tensor:
    """[..., queries]: the cross-entropy within each pool. A query with many links counts for more, though not in
    proportion.
    """
    log_shares = logits - (logits + batch.sample_weight.log().clamp(min=-1e4)).logsumexp(-1, keepdim=True)
    weights = batch.links.rsqrt() / batch.links.sqrt().mean()
    return -(log_shares * (batch.linked * batch.sample_weight)).sum(-1) * weights


@torch.no_grad()
def mean_logits(network: Network, batch: Examples) -> Tensor:
    return network(in_full(batch.features))[0]


class Judge:
    """Ranks the links of some batches."""

    def __init__(self, batches: Sequence[Examples], network: Network) -> None:
        columns = zip(*(batch[1:] for batch in batches), strict=True)
        self.batch = Examples(batches[0].features, *map(torch.cat, columns))
        assert self.batch.priors is not None
        self.priors = dict(zip(PRIORS, self.batch.priors.unbind(2), strict=True))
        self.logits = torch.cat([mean_logits(network, batch) for batch in batches])

    def scores(self, blend: Blend) -> Tensor:
        return blend.prior_weight * self.priors[blend.prior] + blend.network_weight * self.logits

    def ndcg(self, blend: Blend) -> Tensor:
        """[2, queries]: NDCG@10 among all candidates, and among new ones.

        A kept candidate takes as many places as its sample weight.
        """
        batch, order = self.batch, self.scores(blend).argsort(dim=1, descending=True, stable=True)
        columns = (batch.sample_weight, batch.linked, batch.is_new)
        sample_weight, linked, is_new = (column.gather(1, order).cpu().numpy() for column in columns)
        figures = []
        for places in (sample_weight, sample_weight * is_new):
            ends, rows = places.cumsum(1)[linked > 0], linked.nonzero()[0]
            gains = discounted_gain(ends.round(), TOP) - discounted_gain((ends - places[linked > 0]).round(), TOP)
            links = batch.links.cpu().numpy() - ((sample_weight - places) * linked).sum(1)
            figures.append(ndcg(np.bincount(rows, gains, len(links)), links.round(), TOP))
        return torch.from_numpy(np.stack(figures))

    def _losses(self, blend: Blend) -> Tensor:
        return choice_loss(self.scores(blend), self.batch)

    def _sharpened(self, blend: Blend) -> Blend:
        """Scaled by the factor that makes its shares likeliest. One more query, whose answer is anyone, keeps a few
        easy ones from making it certain.
        """
        pool_sizes = self.batch.sample_weight.sum(1, keepdim=True).clamp(min=1)
        doubted = self.batch._replace(linked=self.batch.linked + 1 / pool_sizes / len(pool_sizes))
        factors = (1.2**power for power in range(-26, 10))
        scaled = (Blend(blend.prior, factor * blend.prior_weight, factor * blend.network_weight) for factor in factors)
        return min(scaled, key=lambda own: float(choice_loss(self.scores(own), doubted).sum()))

    def _best_prior(self) -> Blend:
        """That with the highest assured gain over the default, over all links and new ones alike."""
        figures = {prior: self.ndcg(Blend(prior)).sum(0) for prior in PRIORS}
        gains = {prior: assured(own - figures[DEFAULT_PRIOR], 1) for prior, own in figures.items()}
        best = max(gains, key=lambda prior: gains[prior])
        return Blend(best if gains[best] > 0 else DEFAULT_PRIOR)

    def choose_blend(self) -> Blend:
        """The likeliest mixture, if it is clearly likelier than the best prior alone."""
        alone = self._sharpened(self._best_prior())
        blends = [Blend(alone.prior, (1 - trust) * alone.prior_weight, trust) for trust in (0.25, 0.5, 0.75, 1)]
        best = min(map(self._sharpened, blends), key=lambda blend: float(self._losses(blend).sum()))
        return best if assured(self._losses(alone) - self._losses(best)) > 0 else alone

    def figures(self, blend: Blend) -> dict[str, float]:
        """The prior that is best on these very links is the one compared, which favours the priors."""
        best = max(float(self.ndcg(Blend(prior))[0].mean()) for prior in PRIORS)
        return {"forecaster": float(self.ndcg(blend)[0].mean()), "heuristic": best, "queries": float(len(self.logits))}
