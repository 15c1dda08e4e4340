"""One fit, from a graph to a Fitted: the embeddings, and then the forecaster and the survival model."""

import logging
import pathlib
from collections.abc import Sequence

import psutil
import torch
from torch import Tensor

from dhgeep.activity.survival import Survival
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
from dhgeep.links.forecaster import Forecaster
from dhgeep.links.plan import all_targets, forecastable
from dhgeep.nn.hawkes import HawkesIntensity
from dhgeep.pipeline.fitted import Fitted, identity
from dhgeep.pipeline.learning import learn
from dhgeep.settings import Settings

log = logging.getLogger("dhgeep")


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
        targets: Sequence[MetaPath] | None,
        device: torch.device,
        group: Group,
        forecaster: bool,
        survival: bool,
        validate: Validation | None,
        intensity: HawkesIntensity | None,
        valid_from: int | None,
    ) -> None:
        """Without `targets`, every relation is one. From `valid_from` on, the events are those to stop on."""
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
        self.metapaths, self.device, self.valid_from = list(metapaths or graph.metapaths), device, valid_from
        self.all_targets, self.targets = targets is None, all_targets(graph) if targets is None else list(targets)
        self.axis = TimeAxis.of(graph, settings.step_width)
        group.share_index(graph)

        self.forecast_targets = (
            forecastable(graph, self.targets, self.all_targets) if forecaster and group.leads else []
        )
        self.forecaster: Forecaster | None = None  # on the leader alone
        self.survival: Survival | None = None
        self.has_survival = forecaster and survival and group.leads
        ends = [graph.end]
        if validate is None and (settings.validation > 0 or valid_from is not None):
            ends, validate = self._stages()
        self.schedule = Schedule(
            Trainer(graph, self.metapaths, self.axis, settings, device, intensity, group), ends, validate
        )

    def _stages(self) -> tuple[list[int], Validation | None]:
        """Training stops on the latest slice of time, and then takes it in."""
        graph, cut = self.graph, self.valid_from
        if cut is None:
            cut = cut_at_share(graph.ticks(), 1 - self.settings.validation)
        for paths in (self.targets, stand_in_targets(graph, self.metapaths)):
            if cut is not None and (validate := SliceValidation(graph, paths, cut, graph.end, self.settings.seed)):
                return [cut, graph.end], validate
        log.info("too few later links between known nodes to validate on, so training does not stop early")
        return [graph.end], None

    def run(self, observe: Observer, folder: pathlib.Path | None, resume: bool, every: float) -> None:
        self._embed(observe, folder, resume, every)
        self.forecaster, self.survival = learn(
            self.graph,
            self.forecast_targets,
            self.metapaths,
            self.settings.seed,
            self.device,
            observe,
            valid_from=self.valid_from,
            has_survival=self.has_survival,
        )

    def _embed(self, observe: Observer, folder: pathlib.Path | None, resume: bool, every: float) -> None:
        checkpoints, curve = None, self.schedule.curve
        if folder is not None:
            checkpoints = Checkpoints(
                folder, self.schedule, identity(self.graph, self.settings, self.metapaths, self.targets), every
            )
            checkpoints.start(resume)
        if curve:
            log.info("resuming after epoch %s", len(curve))
        for stage in range(curve[-1].stage if curve else 0, len(self.schedule.ends)):
            for _ in self.schedule.run(stage, observe):
                if checkpoints and checkpoints.is_due():
                    checkpoints.save()
        self.schedule.trainer.release()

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
            forecaster=self.forecaster,
            survival=self.survival,
            all_targets=self.all_targets,
            has_own_intensity=self.has_own_intensity,
        )
