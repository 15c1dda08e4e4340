"""One fit, from a graph to a Fitted: the embeddings stage by stage, and each target's forecaster alongside."""

import logging
import pathlib
from collections.abc import Sequence

import numpy as np
import psutil
import torch
from torch import Tensor

from dhgeep.distributed.group import Group
from dhgeep.embedding.checkpoint import Checkpoints
from dhgeep.embedding.schedule import Observer, Schedule, Validation
from dhgeep.embedding.trainer import SHARDED, Trainer
from dhgeep.embedding.validation import SliceValidation, stand_in_targets
from dhgeep.errors import InputError, listed
from dhgeep.graph.axis import TimeAxis
from dhgeep.graph.observed import describe_silences, describe_strays
from dhgeep.graph.schema import MetaPath
from dhgeep.graph.split import cut_at_share
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.io.clock import LIMIT
from dhgeep.links.examples import Examples
from dhgeep.links.fit import ForecasterFit, TrainedForecaster
from dhgeep.links.plan import forecast_obstacle
from dhgeep.nn.hawkes import HawkesIntensity
from dhgeep.pipeline.fitted import Fitted, identity
from dhgeep.settings import Settings

log = logging.getLogger("dhgeep")

MOST_STAGES = 4  # before the last
EARLIEST_STAGE = 0.6  # as a share of the events: an embedding begun on fewer ends up worse


def _check_memory(needed: int, device: torch.device) -> None:
    there = psutil.virtual_memory().total if device.type == "cpu" else torch.cuda.mem_get_info(device)[1]
    if needed > there:
        raise InputError(
            f"the embeddings need {needed / 2**30:,.0f} GiB to train, and {device} has {there / 2**30:,.0f}: "
            "lower --dim, or use more machines"
        )


class Fit:
    def __init__(
        self,
        graph: TemporalGraph,
        settings: Settings,
        metapaths: Sequence[MetaPath],
        targets: Sequence[MetaPath],
        device: torch.device,
        group: Group,
        forecaster: bool,
        validate: Validation | None,
        intensity: HawkesIntensity | None,
    ) -> None:
        if graph.num_events == 0:
            raise InputError("there are no events to train on")
        if unused := [graph.schema.name(r) for r, edges in graph.edges.items() if len(edges) == 0]:
            log.warning("no events to train on for %s", listed(unused))
        for line in (*describe_strays(graph), *describe_silences(graph, ongoing_only=True)) if group.leads else ():
            log.warning(line)
        self.has_own_intensity = intensity is not None and not (
            type(intensity) is HawkesIntensity and intensity.has_default_functions
        )
        _check_memory(settings.bytes_a_node * graph.num_nodes // group.size, device)
        self.graph, self.settings, self.group = graph, settings, group
        self.metapaths, self.targets = list(metapaths or graph.metapaths), list(targets)
        self.axis = TimeAxis.of(graph, settings.step_width)
        group.share_index(graph)

        self.forecasts: list[ForecasterFit] = []  # on the leader alone
        self.trained: dict[MetaPath, TrainedForecaster] = {}
        stops_early = validate is None and settings.validation > 0
        for target in self.targets if forecaster and group.leads else ():
            if obstacle := forecast_obstacle(graph, target):
                log.warning(obstacle)
            else:
                self.forecasts.append(ForecasterFit(graph, target, self.metapaths, settings.seed, device, stops_early))
        ends = [graph.end]
        if stops_early:
            ends, validate = self._stages(group.all_gather([o.start for fit in self.forecasts for o in fit.origins])[0])
        self.schedule = Schedule(
            Trainer(graph, self.metapaths, self.axis, settings, device, intensity, group), ends, validate
        )

    def _stages(self, origins: list[int]) -> tuple[list[int], Validation | None]:
        """An embedding is evidence only for links that it was not trained on, so training pauses at origins."""
        ticks = self.graph.ticks()
        earliest = cut_at_share(ticks, EARLIEST_STAGE)
        late_enough = {origin for origin in origins if earliest is None or origin >= earliest}
        cuts = sorted(late_enough) or sorted(origins)[-1:]
        if cuts:
            cuts = [cuts[i] for i in np.unique(np.linspace(0, len(cuts) - 1, MOST_STAGES).round().astype(int))]
            later = ticks[ticks >= cuts[0]]
            cut = cut_at_share(later, self.settings.validation * len(ticks) / len(later))
            slice_end = self.graph.end if cut is None else cut
        elif (cut := cut_at_share(ticks, 1 - self.settings.validation)) is not None:
            cuts, slice_end = [cut], self.graph.end
        for paths in (self.targets, stand_in_targets(self.graph, self.metapaths)) if cuts else ():
            if validate := SliceValidation(self.graph, paths, cuts[0], slice_end, self.settings.seed):
                return [*cuts, self.graph.end], validate
        log.info("too few later links between known nodes to validate on, so training does not stop early")
        return [*(cuts if origins else []), self.graph.end], None

    def run(self, observe: Observer, folder: pathlib.Path | None, resume: bool, every: float) -> None:
        checkpoints, ends, trainer = None, self.schedule.ends, self.schedule.trainer
        if folder is not None:
            checkpoints = Checkpoints(
                folder, self.schedule, identity(self.graph, self.settings, self.metapaths, self.targets), every
            )
            self._restore_examples(checkpoints.start(resume))
        curve = self.schedule.curve
        if curve:
            log.info("resuming after epoch %s", len(curve))
        for stage in range(curve[-1].stage if curve else 0, len(ends)):
            for _ in self.schedule.run(stage, observe):
                if checkpoints and checkpoints.is_due():
                    checkpoints.save(self._examples())
            if stage + 1 < len(ends) and self.group.all_gather(bool(self.forecasts))[0]:
                embeddings = self.group.gather(trainer.embeddings.values, self.graph.num_nodes)
                for fit in self.forecasts:
                    fit.collect(ends[stage], ends[stage + 1], embeddings)
                del embeddings
        trainer.release()
        for fit in self.forecasts:
            fit.collect(-LIMIT, ends[0], None)
            self.trained[fit.plan.target] = fit.finish(observe)

    def _examples(self) -> dict[str, Tensor]:
        return {
            f"{number}.{name}": field
            for number, fit in enumerate(self.forecasts)
            if fit.examples
            for name, field in fit.joined_examples()._asdict().items()
        }

    def _restore_examples(self, saved: dict[str, Tensor]) -> None:
        for number, fit in enumerate(self.forecasts):
            if f"{number}.pair" in saved:
                fit.examples = [Examples(*(saved[f"{number}.{name}"] for name in Examples._fields))]

    def result(self, weights: dict[str, Tensor]) -> Fitted | None:
        """On the leader; None on other ranks, and without weights."""
        weights = {n: self.group.gather(w, self.graph.num_nodes) if n in SHARDED else w for n, w in weights.items()}
        if not weights or not self.group.leads:
            return None
        return Fitted(
            settings=self.settings,
            graph=self.graph,
            metapaths=self.metapaths,
            targets=self.targets,
            axis=self.axis,
            weights=weights,
            curve=self.schedule.curve,
            forecasters=self.trained,
            has_own_intensity=self.has_own_intensity,
        )
