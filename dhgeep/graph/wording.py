"""Events and nodes in plain English."""

import re

from dhgeep.graph.schema import Relation, Step
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.io.clock import DIGITS_OF_A_SECOND, Clock
from dhgeep.io.columns import plain_name

_REGULAR = (
    "click view visit order purchase rate review like dislike return watch play follow message call edit cite tag use"
)
_PAST = {verb: verb + ("d" if verb.endswith("e") else "ed") for verb in _REGULAR.split()} | {
    "buy": "bought",
    "sell": "sold",
    "write": "wrote",
    "read": "read",
    "send": "sent",
    "pay": "paid",
    "tag": "tagged",
}
_FORMS = {form: past for verb, past in _PAST.items() for form in (verb, verb + "s", verb + "es", past)}


def did(relation: Relation, is_static: bool = False) -> str:
    """What a source did to a target. A name that is no common verb is quoted."""
    name = plain_name(relation.name)
    if re.search(r"\w+ed (in|by|to|at|on|as|with)$", name) or (is_static and name.endswith("ed")):
        return f"is {name}"
    return _FORMS.get(name) or f'had "{relation.name}" with'


def plural(noun: str, count: float = 2) -> str:
    if count == 1 or re.search(r"[^su]s$", noun):
        return noun
    if noun == "person":
        return "people"
    return re.sub(r"([^aeiou])y$", r"\1ie", noun) + ("es" if noun.endswith(("s", "x", "ch", "sh")) else "s")


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {plural(noun, round(count))}"


def moment(graph: TemporalGraph, tick: int) -> str:
    """A date, with the time of day where the history is only some days long; or the data's own number."""
    (first, last), clock = graph.usual_range, graph.clock
    return clock.in_words(tick, clock.unit in DIGITS_OF_A_SECOND and 0 < last - first < 7 * clock.ticks_a_day)


def length_of_time(clock: Clock, ticks: float) -> str:
    amount, _, unit = clock.show_duration(ticks).partition(" ")
    noun = {"y": "year", "d": "day", "h": "hour", "min": "minute", "s": "second"}.get(unit, "time step")
    return noun if amount == "1" else f"{float(amount):,g} {plural(noun)}"


def when(graph: TemporalGraph, tick: int) -> str:
    return {"year": "in ", "number": "at time "}.get(graph.clock.unit, "on ") + moment(graph, tick)


def clause(graph: TemporalGraph, step: Step, start: str, end: str) -> str:
    """That two nodes were joined along a step, in the relation's own direction."""
    src, dst = (end, start) if step.reverse else (start, end)
    return f"{src} {did(step.relation, graph.edges[step.relation].time is None)} {dst}"
