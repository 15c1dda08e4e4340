"""One fit, from a graph to a Fitted."""

import logging
from collections.abc import Sequence

import torch

from dhgeep.errors import InputError, listed
from dhgeep.fitted import Fitted
from dhgeep.graph.axis import TimeAxis
from dhgeep.graph.schema import Path
from dhgeep.graph.split import cut_at_share
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.nn.hawkes import HawkesIntensity
from dhgeep.settings import Settings
from dhgeep.training.schedule import Observer, Schedule, Validation
from dhgeep.training.trainer import Trainer
from dhgeep.training.validation import SliceValidation, stand_in_targets

log = logging.getLogger("dhgeep")


class Fit:
    def __init__(
        self,
        graph: TemporalGraph,
        settings: Settings,
        metapaths: Sequence[Path],
        targets: Sequence[Path],
        device: torch.device,
        validate: Validation | None = None,
        intensity: HawkesIntensity | None = None,
    ) -> None:
        if graph.num_events == 0:
            raise InputError("there are no events to train on")
        if unused := [graph.schema.name(r) for r, edges in graph.edges.items() if len(edges.src) == 0]:
            log.warning("no events to train on for %s", listed(unused))
        self.graph, self.settings = graph, settings
        self.metapaths, self.targets = list(metapaths or graph.metapaths), list(targets)
        ticks = graph.ticks()
        self.axis = TimeAxis.fit(
            ticks, None if settings.step_width is None else graph.clock.duration(settings.step_width)
        )
        ends = [graph.end]
        if validate is None and settings.validation:
            cut = cut_at_share(ticks, 1 - settings.validation)
            for paths in (self.targets, stand_in_targets(graph, self.metapaths)):
                if cut is not None and (
                    validate := SliceValidation(graph, paths, cut, graph.end, settings.seed) or None
                ):
                    ends = [cut, graph.end]
                    break
            else:
                log.info("too few later links between known nodes to validate on, so training does not stop early")
        self.schedule = Schedule(Trainer(graph, self.metapaths, self.axis, settings, device, intensity), ends, validate)

    def run(self, observe: Observer) -> None:
        for stage in range(len(self.schedule.ends)):
            for _ in self.schedule.run(stage, observe):
                pass

    def result(self) -> Fitted | None:
        """The last good state, also of a fit that was cut short; None before the first epoch ends."""
        if not self.schedule.good:
            return None
        return Fitted(
            self.settings, self.graph, self.metapaths, self.targets, self.axis, self.schedule.good, self.schedule.curve
        )
