"""The events that followed a model's, as questions with their answers."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pandas as pd

from dhgeep.errors import InputError, listed
from dhgeep.graph.edges import Edges
from dhgeep.graph.merge import continued
from dhgeep.graph.schema import MetaPath, Relation, Step
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.io.clock import Clock
from dhgeep.links import questions
from dhgeep.ops.timeline import Timeline

log = logging.getLogger("dhgeep")

COLUMNS = ["time", "label", "src", "dst"]


@dataclass(frozen=True)
class LaterEvents:
    """A label is a target under the name by which it is asked: a relation keeps its own, even if it mirrors another."""

    graph: TemporalGraph  # with them
    start: int  # the first tick after the model's events
    clock: Clock  # of their files
    rows: dict[Relation, Edges]  # the timed ones from `start` on, by their relations in the files
    labels: list[str]
    targets: list[MetaPath]  # for each label
    steps: list[Step | None]  # for each label, which of `rows` it asks; None for a longer path

    @classmethod
    def of(
        cls,
        history: TemporalGraph,
        later: Sequence[TemporalGraph],
        targets: Sequence[MetaPath] | None,
        overlap: bool | None = None,
        both_ways: bool = True,
    ) -> "LaterEvents":
        """Without `targets`, every relation is asked: from both ends, or from its source alone."""
        graph, added = continued(history, *later, overlap=overlap)
        start = history.last * 10 ** graph.clock.shift_from(history.clock) + 1
        timed = {relation: edges for relation, edges in sorted(added.items()) if edges.time is not None}
        rows = {relation: own for relation, edges in timed.items() if len(own := edges.between(start, graph.end))}
        last = history.clock.show_one(history.last)
        if not rows:
            raise InputError(f"there is nothing to replay: no event is later than the model's last, at {last}")
        if early := sum(map(len, timed.values())) - sum(map(len, rows.values())):
            log.warning("%s events are no later than the model's last, at %s, and are not asked", f"{early:,}", last)

        asked: list[tuple[str, MetaPath, Step | None]] = [
            ("^" * step.reverse + step.relation.name, target, step)
            for step in (Step(relation, reverse) for relation in rows for reverse in {False, both_ways})
            if (target := graph.schema.path([step])) in (targets or [target])
        ]
        asked += [(graph.schema.spell(target), target, None) for target in targets or () if len(target) > 1]
        if not asked:
            wanted = listed(map(graph.schema.spell, targets or ()))
            raise InputError(f"there is nothing to replay: no later event is of {wanted}")
        clock = reduce(Clock.covering, [own.clock for own in later if len(own.ticks())])
        labels, paths, steps = map(list, zip(*asked, strict=True))
        return cls(graph, start, clock, rows, labels, paths, steps)

    def table(self, timeline: Timeline) -> pd.DataFrame:
        """A row for each event and label, in the order of COLUMNS, with nodes numbered across all types.

        The events of a longer path are the pairs that it joins within one tick. `row` is a place among the rows.
        """
        parts, first = [], {node_type: rows.start for node_type, rows in self.graph.rows.items()}
        for label, (target, step) in enumerate(zip(self.targets, self.steps, strict=True)):
            if step is None:
                acts = questions.acts_of(self.graph, [target], after=self.start).distinct()
                acts = questions.traced_back(timeline, [target], acts).distinct()
                places, dst = questions.answers(timeline, [target], acts)
                src, times = acts.sources[places], acts.times[places]
            else:
                edges = step.along(self.rows)
                assert edges.time is not None
                src, dst, times = edges.src + first[step.start], edges.dst + first[step.end], edges.time
            parts.append(np.stack([times, np.full(len(src), label), src, dst, np.arange(len(src))]))
        columns = np.hstack(parts)
        if columns.shape[1] == 0:
            raise InputError(
                f"there is nothing to replay: no later events of one time join a pair along {listed(self.labels)}"
            )
        return pd.DataFrame(columns[:, np.lexsort(columns[:4][::-1])].T, columns=[*COLUMNS, "row"])

    def show(self, ticks: np.ndarray) -> np.ndarray:
        """As the files spell them."""
        distinct, which = np.unique(ticks, return_inverse=True)
        return self.clock.show(distinct // 10 ** self.graph.clock.shift_from(self.clock))[which]
