"""A simulated academic network, with planted communities, bursts and growth. Nobody in it is real."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dhgeep.graph.edges import Edges
from dhgeep.graph.events import Events
from dhgeep.graph.heterograph import numbered
from dhgeep.graph.schema import Relation
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.io.clock import Clock
from dhgeep.ops.arguments import check_range

YEARS = np.arange(2000, 2025)
GROWTH = 1.1  # papers a year, over the year before
LAB_SIZE = 8
VENUES = 4  # in each community


def simulate(papers: int = 4000, *, citations: int = 3, seed: int = 0) -> tuple[TemporalGraph, pd.DataFrame]:
    """The graph, with about `4 + citations` events a paper, and each author's community as a label.

    Authors work in labs, and labs belong to communities. A lab's papers excite more of them the next year,
    and now and then a whole community has a burst.
    """
    rng = np.random.default_rng(seed)
    labs = max(8, check_range("papers", papers, 100, 10**8) // 32)
    communities = max(4, round(labs**0.5 / 2))
    labs -= labs % communities  # lab l is in community l % communities
    lab, year = _papers(rng, papers, labs, communities)
    community = lab % communities

    def labs_near(own: np.ndarray, stay: float) -> np.ndarray:
        """Mostly the lab itself, else one of its community, and seldom any."""
        colleague = rng.integers(labs // communities, size=len(own)) * communities + own % communities
        return np.select(
            [(luck := rng.random(len(own))) < stay, luck < 0.98], [own, colleague], rng.integers(labs, size=len(own))
        )

    signed = np.repeat(np.arange(papers), rng.integers(2, 6, papers))
    seniority = (LAB_SIZE * rng.random(len(signed)) ** 1.5).astype(int)
    authorships = np.sort(signed * (labs * LAB_SIZE) + labs_near(lab[signed], 0.88) * LAB_SIZE + seniority)
    signed, author = np.divmod(authorships[np.diff(authorships, prepend=-1) > 0], labs * LAB_SIZE)
    host = labs_near(lab, 0.6)
    venue = host % communities * VENUES + host // communities % VENUES

    # A paper cites earlier years of its community, the recent ones more.
    by_community = np.argsort(community, kind="stable")
    keys = (community * len(YEARS) + year)[by_community]
    citing = np.repeat(np.arange(papers, dtype=np.int32), citations)
    first, last = (np.searchsorted(keys, community * len(YEARS) + until)[citing] for until in (0, year))
    cited = by_community[last - 1 - ((last - first) * rng.random(len(citing)) ** 2).astype(int)]
    citing, cited = citing[last > first], cited[last > first]

    authors, author = np.unique(author, return_inverse=True)
    venues, venue = np.unique(venue, return_inverse=True)
    ids = {"author": _ids("a", len(authors)), "paper": _ids("p", papers), "conference": _ids("c", len(venues))}
    edges = {
        Relation("author", "writes", "paper"): Edges(author, signed, YEARS[year[signed]]),
        Relation("paper", "published_in", "conference"): Edges(np.arange(papers), venue, YEARS[year]),
        Relation("paper", "cites", "paper"): Edges(citing, cited, YEARS[year[citing]]),
    }
    labels = pd.DataFrame(
        {"node_type": "author", "id": ids["author"].to_pandas(), "label": authors // LAB_SIZE % communities}
    )
    return TemporalGraph(Events(ids, edges, Clock("year")), ("APA", "APPA", "APCPA")), labels


def _papers(rng: np.random.Generator, papers: int, labs: int, communities: int) -> tuple[np.ndarray, np.ndarray]:
    """Each paper's lab, and its place in YEARS."""
    trend = GROWTH ** np.arange(len(YEARS))
    year = np.sort(rng.choice(len(YEARS), papers, p=trend / trend.sum()))
    founded = np.linspace(-8, len(YEARS) - 4, labs)
    excitation, chosen = np.zeros(labs), []
    for now, count in enumerate(np.bincount(year, minlength=len(YEARS))):
        burst = np.where(rng.random(communities) < 0.12, 3, 1)[np.arange(labs) % communities]
        rate = (founded <= now) * (1 + 0.5 * excitation) * burst
        chosen.append(rng.choice(labs, count, p=rate / rate.sum()))
        excitation = 0.4 * excitation + np.bincount(chosen[-1], minlength=labs)
    return np.concatenate(chosen), year


def _ids(prefix: str, count: int) -> pa.Array:
    return pc.utf8_replace_slice(numbered(count), 0, 0, prefix)
