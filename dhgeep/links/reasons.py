"""A sentence or two on why a candidate has its score. Every count and date in them is exact."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from dhgeep.graph.schema import MetaPath, Step
from dhgeep.graph.sparse import spans
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.graph.wording import clause, counted, did, when
from dhgeep.io.clock import STATIC
from dhgeep.ops.timeline import Timeline

SLIGHT, CLEAR = 0.02, 0.1  # the least support that is worth a second sentence: of paths, and of anything else
COMPARED, CONVINCING = 8, 10  # partners of the source, as examples; and others who share one with the candidate
KINDS_IN_WORDS = {
    "attributes": "Its attributes are like those of {}'s recent choices.",
    "succession": "Others chose it just before or after {}'s recent choices.",
    "vectors": "It fits the sequence of {}'s recent choices.",
}


class PastPath(NamedTuple):
    steps: MetaPath
    nodes: tuple[int, ...]  # from the source to the candidate, numbered across all types
    support: float


class Reasons:
    def __init__(
        self, graph: TemporalGraph, timeline: Timeline, now: int, target: MetaPath, ends: Sequence[int]
    ) -> None:
        """`graph` has the events' true times. `ends` are the source and the candidate."""
        self.graph, self.timeline, self.now, self.target = graph, timeline, now, target
        self.source, self.candidate = ends
        self.src, self.dst = self._label(target[0].start, self.source), self._label(target[-1].end, self.candidate)

    def summary(self, paths: Sequence[PastPath], by_kind: Mapping[str, float]) -> str:
        """The pair's own events come first, and then the strongest way through others."""
        direct, longer = defaultdict[Step, float](float), defaultdict[MetaPath, list[PastPath]](list)
        for path in paths:
            if len(path.steps) == 1:
                direct[path.steps[0]] += path.support
            elif path.support > 0:
                longer[path.steps].append(path)
        ties = sorted(direct, key=lambda step: -abs(direct[step]))
        sentences = [
            self._history(step, self.source, self.candidate, self.src, self.dst)
            + (", which counts against it." if direct[step] < -CLEAR else ".")
            for step in ties[:1] + [step for step in ties[1:2] if abs(direct[step]) > CLEAR]
        ]
        strongest = max(longer.values(), key=_support, default=[])
        if len(sentences) < 2 and _support(strongest) > SLIGHT * len(sentences):
            is_named = sentences and self.target[0].start != self.target[-1].end
            sentences.append(self._through(strongest, f"this {self.target[-1].end}" if is_named else self.dst))
        kind = max(KINDS_IN_WORDS, key=lambda kind: by_kind.get(kind, 0))
        if len(sentences) < 2 and by_kind.get(kind, 0) > CLEAR:
            sentences.append(KINDS_IN_WORDS[kind].format(self.src))
        return " ".join(own[0].upper() + own[1:] for own in sentences or [self._popularity()])

    def _label(self, node_type: str, node: int) -> str:
        """A bare id is hard to read in a sentence."""
        number = node - self.graph.rows[node_type].start
        label = self.graph.label(node_type, number)
        return f"{node_type} {label}" if label == self.graph.ids[node_type][number].as_py() else label

    def _slots(self, step: Step, node: int) -> np.ndarray:
        (arc,) = self.timeline.graph.schema.arcs([step])
        return spans(*self.timeline.window(np.array([node]), arc, STATIC, self.now))[1]

    def _partners(self, step: Step, node: int) -> np.ndarray:
        return np.setdiff1d(self.timeline.neighbours[self._slots(step, node)], [self.source, self.candidate])

    def _how_often(self, step: Step, slots: np.ndarray) -> str:
        if (times := self.graph.edges[step.relation].time) is None:
            return ""
        last = when(self.graph, times[self.timeline.edge_ids[slots]].max())
        return {1: " ", 2: " twice, last "}.get(len(slots), f" {len(slots):,} times, last ") + last

    def _history(self, step: Step, start: int, end: int, *labels: str) -> str:
        slots = self._slots(step, start)
        return clause(self.graph, step, *labels) + self._how_often(step, slots[self.timeline.neighbours[slots] == end])

    def _sharing(self, path: PastPath) -> tuple[int, int]:
        """Of the nodes that could stand last but one in the path: how many lead on to the candidate, and all."""
        near = self._partners(path.steps[-2], path.nodes[-3])
        return len(np.intersect1d(near, self._partners(path.steps[-1].flipped(), path.nodes[-1]))), len(near)

    def _example(self, paths: list[PastPath]) -> PastPath:
        """By way of the source's partner that most support comes through, unless that rests on very few others."""
        by_partner = defaultdict(list)
        for path in paths:
            by_partner[path.nodes[1]].append(path)
        groups = sorted(by_partner.values(), key=_support, reverse=True)[:COMPARED]
        options = [(max(own, key=lambda path: path.support), _support(own)) for own in groups]
        return max(options, key=lambda own: own[1] * min(self._sharing(own[0])[0], CONVINCING))[0]

    def _through(self, paths: list[PastPath], dst: str) -> str:
        """For the paths of one meta-path."""
        steps, nodes, _ = path = self._example(paths)
        labels = [self.src, *(self._label(step.end, node) for step, node in zip(steps, nodes[1:-1], strict=False)), dst]
        clauses = [self._history(step, nodes[i], nodes[i + 1], *labels[i : i + 2]) for i, step in enumerate(steps)]
        if len(steps) > 3:
            return "; ".join(clauses) + "."
        (shared, near), kind = self._sharing(path), steps[-1].start
        if len(steps) == 3 and steps[1].reverse and not steps[2].reverse:
            before, after = (did(step.relation) for step in steps[1:])
            others = f"{shared:,} of the {counted(near, 'other ' * (kind == steps[0].start) + kind)}"
            return f"{clauses[0]}; {others} who {before} that also {after} {dst}."
        common = f"{labels[-3]} and {dst} have {counted(shared, kind)} in common"
        if len(steps) == 3:
            return f"{clauses[0]}; {common}, {'such as' if shared > 1 else 'namely'} {labels[-2]}."
        return f"{common}: {'for one, ' * (shared > 1)}{clauses[0]}, and {clauses[1]}."

    def _popularity(self) -> str:
        step = self.target[-1].flipped()
        if len(slots := self._slots(step, self.candidate)) == 0:
            return f"Nothing in the past joins {self.src} and {self.dst}, which has no {step.relation.name} events yet."
        others = counted(len(np.unique(self.timeline.neighbours[slots])), step.end)
        activity = clause(self.graph, step, self.dst, others) + self._how_often(step, slots)
        return f"No past path speaks for the pair, so the score rests on popularity: {activity}."


def _support(paths: Sequence[PastPath]) -> float:
    return sum(path.support for path in paths)
