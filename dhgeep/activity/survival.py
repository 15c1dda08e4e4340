"""The survival model: three chances within any horizon, each given the one before, and the rhythms that time them.

That a node has any event; that it has one in some relation; and that a certain link forms.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from dhgeep._runtime.memory import reusing_buffers
from dhgeep._runtime.seeds import derive_seed
from dhgeep.activity.cadence import Moments
from dhgeep.activity.counts import Present, RunningCount
from dhgeep.activity.growth import Series
from dhgeep.activity.hazard import HazardNetwork
from dhgeep.activity.horizons import Horizons
from dhgeep.activity.nodes import NodeModel, NodeReader, fit_nodes
from dhgeep.activity.origins import draw_origins
from dhgeep.activity.pairs import fit_pairs
from dhgeep.activity.rhythm import Rhythm, fit_rhythm
from dhgeep.embedding.schedule import Observer, Progress
from dhgeep.graph.schema import Relation
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.links.hindsight import Hindsight
from dhgeep.signals.context import Context, Encodings

MOST_RHYTHMS = 16  # the other relations follow that of all events


@dataclass(frozen=True)
class Survival:
    horizons: Horizons
    rhythms: Mapping[Relation, Rhythm]  # of the busiest relations, for their growth
    encodings: Encodings  # those of training's forecaster, if there is one; only the values are read
    nodes: NodeModel
    links: HazardNetwork | None = None  # for the scores of one forecaster

    def rescaled(self, factor: int) -> "Survival":
        """For ticks that are finer by a factor."""
        rhythms = {relation: own.rescaled(factor) for relation, own in self.rhythms.items()}
        return replace(self, horizons=self.horizons.rescaled(factor), rhythms=rhythms)


def _past_moments(context: Context, horizons: Horizons, seed: int) -> Moments:
    series = Series.of(context.timeline.graph, horizons.rhythm)
    origins = draw_origins(series, np.random.default_rng(derive_seed(seed, "origins")))
    return Moments(context, series, horizons, origins)


def fit_survival(
    graph: TemporalGraph, context: Context, seed: int, observe: Observer = lambda progress: None
) -> Survival:
    """Without links. The context holds the graph as forecasts read it; rhythms need its true times."""
    present = Present.of(graph)

    def rhythm_of(times: np.ndarray) -> Rhythm:
        return fit_rhythm(RunningCount(times, present), present.now, graph.clock)

    timed = {relation: edges.time for relation, edges in graph.edges.items() if edges.time is not None}
    busiest = sorted(timed, key=lambda relation: -len(timed[relation]))[: MOST_RHYTHMS * (len(timed) > 1)]
    horizons = Horizons.of(Present.of(context.timeline.graph), rhythm_of(graph.ticks()))
    with reusing_buffers():
        moments = _past_moments(context, horizons, seed)
        nodes = fit_nodes(
            moments, derive_seed(seed, "nodes"), lambda done: observe(Progress("chances of activity", done, None))
        )
    return Survival(horizons, {relation: rhythm_of(timed[relation]) for relation in busiest}, context.encodings, nodes)


def with_links(
    survival: Survival, hindsight: Hindsight, context: Context, seed: int, observe: Observer = lambda progress: None
) -> Survival:
    """The context has the half-lives of the forecaster's head for a period."""
    own = (
        context
        if context.encodings is survival.encodings
        else Context(context.timeline, survival.encodings, context.device)
    )
    nodes = NodeReader(_past_moments(own, survival.horizons, seed), survival.nodes.keys)
    seed = derive_seed(seed, "links")
    with reusing_buffers():
        links = fit_pairs(
            nodes,
            survival.nodes.network,
            hindsight,
            context,
            seed,
            lambda done: observe(Progress("chances of links", done, None)),
        )
    return replace(survival, links=links)
