"""A benchmark's test events as questions, each with one right answer."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
import scipy.sparse as sp

from dhgeep.errors import InputError
from dhgeep.evaluation.held_out import QueryMetrics, renumbering
from dhgeep.graph.schema import Step
from dhgeep.graph.sparse import spans
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.ranking.scores import RaggedScores, Scores, Scoring, look_up

HITS = (1, 3, 10)


class Queries:
    """One step's events. Nodes have the numbers of the whole graph; a negative that it lacks is -1."""

    def __init__(self, graph: TemporalGraph, step: Step, negatives: TemporalGraph | None) -> None:
        self.graph, self.step = graph, step
        edges = step.along(graph.edges)
        self.events = pd.DataFrame({"src": edges.src, "dst": edges.dst, "time": edges.time})
        self.negatives = None if negatives is None else self._read_negatives(negatives)

    def _read_negatives(self, negatives: TemporalGraph) -> pd.DataFrame:
        edges = negatives.edges.get(self.step.relation)
        if edges is None or edges.time is None or self.graph.clock.shift_from(negatives.clock) < 0:
            raise InputError(f"the negatives have no rows for {self.step.relation.name} at the test events' times")
        src, dst = (self.graph.find(kind, negatives.ids[kind]) for kind in (self.step.start, self.step.end))
        times = self.graph.clock.convert(edges.time, negatives.clock)
        rows = pd.DataFrame({"src": src[edges.src], "dst": edges.dst, "time": times}).drop_duplicates()
        return rows.assign(dst=dst[rows.dst])

    def during(self, period: tuple[int, int]) -> pd.DataFrame:
        return self.events[self.events.time.between(*period, inclusive="left")]

    def measure(
        self, history: TemporalGraph, period: tuple[int, int], scorings: Mapping[str, Scoring], popular: Scoring
    ) -> dict[str, QueryMetrics]:
        """Nodes that the history lacks tie for the last place, and as sources they get the `popular` choices."""
        events = self.during(period).sort_values(["src", "time"])
        events["moment"] = events.groupby(["src", "time"]).ngroup()  # the answers of one do not rival each other
        listed = events.drop_duplicates() if self.negatives is None else self._rivals(events, self.negatives)
        src_numbers, dst_numbers = (renumbering(self.graph, history, kind) for kind in (self.step.start, self.step.end))
        sources, columns = np.unique(events.src), np.append(dst_numbers, len(dst_numbers))
        unseen = len(dst_numbers) - history.counts[self.step.end]

        def by_source(rows: pd.DataFrame) -> sp.csr_array:
            starts = np.append(rows.src.searchsorted(sources), len(rows))
            return sp.csr_array((np.ones(len(rows), bool), columns[rows.dst], starts), (len(sources), len(columns)))

        starts, listed_starts = (rows.moment.searchsorted(range(events.moment.max() + 2)) for rows in (events, listed))
        asked, figures = (src_numbers[sources], by_source(events), by_source(listed)), {}
        for name, scoring in scorings.items():
            either = _for_newcomers_too(scoring, popular, history.counts[self.step.start])
            scores, counts, others = _standing(either, *asked)
            counts[1, scores == -np.inf] += unseen
            among_listed = RaggedScores(others, listed_starts).count_above_and_tied(RaggedScores(scores, starts))
            above, tied = counts - among_listed if self.negatives is None else among_listed
            ranks = 1 + above + tied / 2
            figures[name] = {"mrr": 1 / ranks} | {f"hits@{k}": (ranks <= k).astype(float) for k in HITS}
        return figures

    def _rivals(self, events: pd.DataFrame, negatives: pd.DataFrame) -> pd.DataFrame:
        """The negatives of each moment, less its true answers."""
        moments = events[["src", "time", "moment"]].drop_duplicates()
        rivals = moments.merge(negatives).sort_values("moment", kind="stable")
        for src, time, _ in moments[~moments.moment.isin(rivals.moment)].head(1).itertuples(index=False):
            name, shown = self.graph.ids[self.step.start][src].as_py(), self.graph.clock.show_one(time)
            raise InputError(f"the negatives have no rows for {name!r} {self.step.relation.name} at {shown}")
        marked = rivals.merge(events.drop_duplicates(), how="left", indicator="found")
        return marked[marked.found == "left_only"]


def _standing(
    scoring: Scoring, sources: np.ndarray, links: sp.csr_array, listed: sp.csr_array
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The scores of the links, their tally among all candidates, and the scores of the others that are listed."""
    own, counts, others = np.empty(links.nnz), np.empty((2, links.nnz)), np.empty(listed.nnz)
    for rows, scores in scoring(sources):
        found, rivals = look_up(scores, links[rows]), look_up(scores, listed[rows])
        _, places = spans(links.indptr[rows], np.diff(found.starts))
        own[places], counts[:, places] = found.values, scores.count_above_and_tied(found)
        others[spans(listed.indptr[rows], np.diff(rivals.starts))[1]] = rivals.values
    return own, counts, others


def _for_newcomers_too(scoring: Scoring, popular: Scoring, known: int) -> Scoring:
    def either(sources: np.ndarray) -> Iterator[tuple[np.ndarray, Scores]]:
        old, new = np.flatnonzero(sources < known), np.flatnonzero(sources >= known)
        for places, own, asked in ((old, scoring, sources[old]), (new, popular, np.zeros_like(new))):
            yield from ((places[rows], scores) for rows, scores in (own(asked) if len(asked) else ()))

    return either
