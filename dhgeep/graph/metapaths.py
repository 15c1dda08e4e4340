"""Meta-paths for a graph whose user names none."""

from collections.abc import Mapping

from dhgeep.graph.schema import MetaPath, Relation, Step, flipped

MOST = 8


def suggest_metapaths(sizes: Mapping[Relation, int]) -> list[MetaPath]:
    """There-and-back paths over the busiest relations: one step out, then two where there is room."""
    relations = sorted((relation for relation in sizes if sizes[relation]), key=lambda r: -sizes[r])
    # The busiest relation of each type comes first, so that no type is left without history.
    covering = {node_type: r for r in reversed(relations) for node_type in (r.src_type, r.dst_type)}
    relations = sorted(relations, key=lambda r: r not in covering.values())[:MOST]

    outward: list[MetaPath] = [(Step(relation),) for relation in relations]
    outward += [(Step(r, reverse=True),) for r in relations if r.src_type == r.dst_type]
    steps = [Step(relation, reverse) for relation in relations for reverse in (False, True)]
    outward += [
        (first, second)
        for first in steps
        for second in steps
        if not first.reverse and first.end == second.start and first.relation != second.relation
    ][: len(relations)]
    return [path + flipped(path) for path in outward[:MOST]]
