"""Node types, relations, and paths through them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from dhgeep.errors import InputError, listed
from dhgeep.graph.edges import Edges

MAX_PATH_STEPS = 32

_NAME = r"<(?:[^>]|>>)*>|[^/^:<>]+"  # as in SPARQL, angle brackets quote a name
_STEP = re.compile(rf"\s*(\^?)\s*({_NAME})\s*(?::\s*({_NAME})\s*:\s*({_NAME})\s*)?(/|\Z)")


class Relation(NamedTuple):
    """What DGL calls a canonical edge type."""

    src_type: str
    name: str
    dst_type: str


class Step(NamedTuple):
    """A relation in one direction."""

    relation: Relation
    reverse: bool = False

    @property
    def start(self) -> str:
        return self.relation.dst_type if self.reverse else self.relation.src_type

    @property
    def end(self) -> str:
        return self.relation.src_type if self.reverse else self.relation.dst_type

    def along(self, edges: Mapping[Relation, Edges]) -> Edges:
        """The relation's edges, with `src` at the step's start."""
        return edges[self.relation].reversed() if self.reverse else edges[self.relation]

    def flipped(self) -> "Step":
        return Step(self.relation, not self.reverse)


MetaPath = tuple[Step, ...]
MetaPathLike = str | Sequence[str | tuple[str, str, str] | Step]


def flipped(path: MetaPath) -> MetaPath:
    return tuple(step.flipped() for step in reversed(path))


def is_cyclic(path: MetaPath) -> bool:
    return path[0].start == path[-1].end


def _quote(name: str) -> str:
    return name if re.fullmatch(r"[^/^:<>]+", name) and name == name.strip() else f"<{name.replace('>', '>>')}>"


def _unquote(token: str) -> str:
    return token[1:-1].replace(">>", ">") if token.startswith("<") else token.strip()


@dataclass(frozen=True)
class Schema:
    node_types: tuple[str, ...]
    relations: tuple[Relation, ...]
    reverses: Mapping[Relation, Relation] = field(default_factory=dict)  # the user's own names for ^relation

    @cached_property
    def steps(self) -> tuple[Step, ...]:
        """Every relation in both directions, in the order of the index's arcs."""
        return tuple(Step(relation, reverse) for relation in self.relations for reverse in (False, True))

    @cached_property
    def _arcs(self) -> dict[Step, int]:
        return {step: arc for arc, step in enumerate(self.steps)}

    @cached_property
    def _by_name(self) -> dict[str, list[Relation]]:
        named: dict[str, list[Relation]] = {}
        for relation in (*self.relations, *self.reverses):
            named.setdefault(relation.name, []).append(relation)
        return named

    def arcs(self, path: Iterable[Step]) -> list[int]:
        return [self._arcs[step] for step in path]

    def check_type(self, node_type: str) -> None:
        if node_type not in self.node_types:
            raise InputError(f"no node type {node_type!r}; the graph has {listed(self.node_types)}")

    def spell(self, path: Iterable[Step]) -> str:
        """The text that `path` reads back. Types are added to a name that several relations share."""
        return "/".join("^" * step.reverse + self.name(step.relation) for step in path)

    def name(self, relation: Relation) -> str:
        shared = len(self._by_name[relation.name]) > 1
        return ":".join(map(_quote, relation if shared else [relation.name]))

    def path(self, path: MetaPathLike, *, most_steps: int = MAX_PATH_STEPS) -> MetaPath:
        """Reads `writes/^writes`, `author:writes:paper`, a list of DGL edge types, or initials such as `APA`."""
        if isinstance(path, str):
            is_initials = re.fullmatch("[A-Z]{2,}", path) and path not in self._by_name
            options = self._read_initials(path) if is_initials else self._read_text(path)
        else:
            options = [self._read_item(item) for item in path]
        if not 1 <= len(options) <= most_steps:
            raise InputError(f"a path has 1 to {most_steps} steps, got {len(options)}")
        return self._chain(options)

    def paths(self, paths: Sequence[MetaPathLike] | str) -> list[MetaPath]:
        """One path or several, each once."""
        return list(dict.fromkeys(map(self.path, [paths] if isinstance(paths, str) else paths)))

    def _read_text(self, text: str) -> list[list[Step]]:
        options, position = [], 0
        while match := _STEP.match(text, position):
            reverse, *tokens, slash = match.groups()
            options.append(self._matching([_unquote(token) for token in tokens if token], bool(reverse)))
            if not slash:
                return options
            position = match.end()
        raise InputError(
            f"cannot read the path {text!r} at character {position + 1}: join relation names with /, "
            "put ^ before one to reverse it, and <> around one that holds any of / ^ : <"
        )

    def _read_item(self, item: str | tuple[str, str, str] | Step) -> list[Step]:
        if isinstance(item, Step):
            return self._matching(item.relation, item.reverse)
        if isinstance(item, str):
            reverse = item.startswith("^") and item not in self._by_name
            return self._matching([item[reverse:]], reverse)
        return self._matching(item, False)

    def _matching(self, names: Sequence[str], reverse: bool) -> list[Step]:
        """`names` is a relation's name, alone or between its types."""
        if len(names) == 1:
            found = self._by_name.get(names[0], [])
        else:
            found = [relation for relation in (*self.relations, *self.reverses) if relation == tuple(names)]
        if not found:
            known = listed(map(self.name, self.relations))
            raise InputError(f"no relation {':'.join(map(str, names))!r}; the graph has {known}")
        return [Step(self.reverses.get(r, r), reverse != (r in self.reverses)) for r in found]

    def _read_initials(self, initials: str) -> list[list[Step]]:
        options = []
        for start, end in pairwise(initials):
            steps = [
                step
                for step in self.steps
                if (step.start[:1].upper(), step.end[:1].upper()) == (start, end)
                and not (step.reverse and step.start == step.end)  # PP is `cites`, not `^cites`
            ]
            if not steps:
                raise InputError(
                    f"{initials!r} is no relation, and as initials none joins {start} to {end}; "
                    f"the graph has {listed(map(self.name, self.relations))}"
                )
            options.append(steps)
        return options

    def _chain(self, options: list[list[Step]]) -> MetaPath:
        """Picks, among each step's readings, the one that its neighbours' types allow."""
        for i in range(1, len(options)):
            reached = {step.end for step in options[i - 1]}
            following = [step for step in options[i] if step.start in reached]
            if not following:
                step = options[i][0]
                raise InputError(
                    f"step {i + 1} of the path, {self.spell([step])}, starts at {step.start}, "
                    f"but step {i} ends at {listed(sorted(reached))}"
                )
            options[i] = following
        for i in reversed(range(len(options) - 1)):
            options[i] = [step for step in options[i] if any(step.end == s.start for s in options[i + 1])]
        for number, steps in enumerate(options, 1):
            if len(steps) > 1:
                choices = " or ".join(self.spell([step]) for step in steps[:12])
                raise InputError(f"step {number} of the path is ambiguous: write {choices}")
        return tuple(steps[0] for steps in options)
