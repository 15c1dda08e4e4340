"""The commands that describe data and the installation."""

import json as json_module
from typing import Any

import dhgeep
from dhgeep.cli.options import DataArgument, Json, with_columns
from dhgeep.cli.terminal import print_table, show


@with_columns
def inspect(data: DataArgument, json: Json = False, *, columns: dict[str, Any]) -> None:
    """Describe the data, and say what looks wrong."""
    graph, _, settings = dhgeep.load_data(data, **columns)
    found = dhgeep.inspect(graph, **settings)
    if json:
        tables = {name: getattr(found, name).to_dict("records") for name in ("relations", "values", "attributes")}
        print(json_module.dumps(vars(found) | tables, indent=1))
        return
    show("Nodes: " + ", ".join(f"{count:,} {node_type}" for node_type, count in found.nodes.items()))
    print_table(found.relations.assign(repeats=found.relations.repeats.map("{:.0%}".format)), "Relations")
    for title, table in (("Values", found.values), ("Attributes", found.attributes)):
        if len(table):
            print_table(table.assign(missing=table.missing.map("{:.0%}".format)), title)
    show("Meta-paths:", *found.metapaths)
    print(f"Memory to train: about {found.training_bytes / 2**30:.1f} GiB")
    show("Look at:" if found.warnings else "Nothing looks wrong.", *found.warnings)


def info() -> None:
    """Show versions, threads, and whether CUDA was built."""
    for name, value in dhgeep.info().items():
        print(f"{name}: {value}")
