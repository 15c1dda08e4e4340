import torch

from dhgeep import Settings
from dhgeep.embedding.schedule import Schedule
from dhgeep.embedding.trainer import Trainer
from dhgeep.graph.axis import TimeAxis


def test_the_next_stage_starts_from_the_best_epoch(demo):
    trainer = Trainer(demo, demo.metapaths, TimeAxis.of(demo), Settings.of(dim=8, batch_size=4000))
    seen, figures = [], iter([1, 3, 2, 2])

    def validate(table):
        seen.append(table.clone())
        return next(figures)

    epochs = list(Schedule(trainer, [2020, demo.end], validate).run(0, lambda progress: None))
    assert len(epochs) == 4
    assert torch.equal(trainer.weights()["embeddings"], seen[1])
