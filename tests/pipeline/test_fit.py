from unittest import mock

import numpy as np
import pytest
import torch
from helpers import graph_of, heterograph, same_weights, shop

import dhgeep
from dhgeep import DHGEEP, InputError, TemporalGraph
from dhgeep.errors import DivergenceError


def quick(graph, *targets, **settings):
    return DHGEEP(**{"dim": 8, "epochs": 2, "batch_size": 500, "device": "cpu"} | settings).fit(graph, targets)


def test_finds_the_planted_communities(device):
    graph, labels = dhgeep.datasets.simulate(1000)
    top = DHGEEP(device=device).fit(graph).predict("writes/^writes", top=5, scorer="distance")
    community = labels.set_index("id").label
    assert (community[top.src].to_numpy() == community[top.dst].to_numpy()).mean() > 0.85  # by chance, 0.25


def test_stops_early_keeps_the_best_epoch_and_takes_in_the_slice(demo):
    model = DHGEEP(dim=16, learning_rate=0.02).fit(demo)
    figures = [epoch.validation for epoch in model.fitted.curve if epoch.stage == 0]
    assert len(figures) == np.argmax(figures) + 1 + model.settings.patience
    assert sum(epoch.stage == 1 for epoch in model.fitted.curve) == np.argmax(figures) + 1


def test_a_validation_of_the_users_own_picks_the_epoch(demo):
    seen, figures = [], iter([1, 3, 2, 2])
    model = DHGEEP(dim=8, batch_size=4000).fit(
        demo, validate=lambda table: (seen.append(table.clone()), next(figures))[1]
    )
    assert len(seen) == 4
    assert torch.equal(model.fitted.embeddings, seen[1])


def test_the_paper_preset_is_section_5_2():
    s = DHGEEP("paper").settings
    assert (s.learning_rate, s.batch_size, s.epochs, s.dim) == (0.001, 1000, 100, 100)
    assert (s.walks, s.instances, s.edges, s.negatives, s.validation) == (15, 25, 6, 6, 0)


def test_a_seed_repeats_a_run_bit_for_bit(demo):
    state = torch.get_rng_state()
    assert same_weights(quick(demo), quick(demo))
    assert not same_weights(quick(demo), quick(demo, seed=1))
    assert torch.equal(state, torch.get_rng_state())


def test_the_order_of_rows_changes_nothing():
    events = shop(600)
    one, other = (quick(TemporalGraph.from_events(e), "buys") for e in (events, events.sample(frac=1, random_state=0)))
    assert same_weights(one, other)


def test_the_unit_and_origin_of_time_change_nothing():
    events = shop(600)
    moved = events.assign(time=(events.time - 1_710_000_000) * 10**9)
    one, other = (quick(TemporalGraph.from_events(e), "buys") for e in (events, moved))
    torch.testing.assert_close(one.fitted.embeddings, other.fitted.embeddings)
    assert one.predict("buys").dst.equals(other.predict("buys").dst)


def test_int32_and_int64_graphs_give_identical_results():
    edges = {("a", "r", "b"): ([0, 1, 1, 2], [0, 0, 1, 1], [1, 2, 3, 4])}
    one, other = (TemporalGraph.from_dgl(heterograph(edges, idtype=kind)) for kind in (torch.int32, torch.int64))
    assert torch.equal(*(dhgeep.random_walk(graph, [0, 1, 2], "r/^r") for graph in (one, other)))
    assert same_weights(quick(one), quick(other))


def test_an_isolated_node_has_an_embedding():
    graph = TemporalGraph.from_dgl(heterograph({("a", "r", "b"): ([0], [0], [1])}, {"a": 3, "b": 1}))
    assert quick(graph).embeddings("a").shape == (3, 8)


def test_an_emptied_relation_stays_in_the_schema_and_the_user_is_told(caplog):
    model = quick(graph_of(buys="u0-i0@1", views="u0-i0@9").until(5))
    assert [relation.name for relation in model.graph.schema.relations] == ["buys", "views"]
    assert "no events to train on for views" in caplog.text


def test_one_timestamp_trains():
    assert quick(graph_of(r="a0-b0@7 a1-b0@7 a1-b1@7")).fitted.embeddings.isfinite().all()


def test_finishes_where_no_negative_exists():
    assert quick(graph_of(r="u0-i0@1 u0-i1@2")).fitted.embeddings.isfinite().all()


def test_divergence_names_the_epoch_and_the_rate_and_keeps_the_last_good_model(demo):
    model = quick(demo)
    good = model.fitted
    model.settings = model.settings.model_copy(update={"learning_rate": 1e30})
    with pytest.raises(DivergenceError, match=r"epoch 1 at learning rate 1e\+30"):
        model.fit(demo)
    assert model.fitted is good


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"dim": 0}, "dim: input should be"),
        ({"dims": 3}, "no option 'dims'"),
        ({"preset": "x"}, "no preset"),
        ({"device": "tpu"}, "device must"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(InputError, match=message):
        DHGEEP(**settings)


def test_requests_past_the_memory_are_refused_at_once():
    graph = TemporalGraph.from_dgl(heterograph({("a", "r", "a"): ([0], [1], [1])}, {"a": 20_000}))
    with pytest.raises(InputError, match="predict_batches"):
        quick(graph).predict("r", top=20_000, scorer="distance")
    with (
        mock.patch("psutil.virtual_memory", return_value=mock.Mock(total=1 << 30)),
        pytest.raises(InputError, match="--dim"),
    ):
        quick(graph, dim=4096)


def test_progress_weighs_the_short_later_stage_lightly():
    seen = []
    DHGEEP(dim=8, epochs=1).fit(TemporalGraph.from_events(shop()), "buys", progress=seen.append)
    shares = [progress.done for progress in seen if progress.task.startswith("epoch")]
    assert shares == sorted(shares) and shares[-1] == pytest.approx(1)
    # 90% of the events, against the other 10% with half as many replayed.
    assert max(progress.done for progress in seen if progress.task == "epoch 1") == pytest.approx(0.857, abs=0.02)


def test_a_cut_that_falls_on_time_zero_gives_the_same_model():
    events = shop(1500).assign(time=np.arange(1500) // 150)

    def curve(shift):
        graph = TemporalGraph.from_events(events.assign(time=events.time - shift))
        return quick(graph, "buys").fitted.curve

    assert all(curve(shift) == curve(-1) for shift in (8, 9))


def test_too_many_relations_are_refused_before_they_are_compared(monkeypatch):
    monkeypatch.setattr("dhgeep.graph.events.find_reverses", None)
    with pytest.raises(InputError, match="10,001 relations; the limit is 10,000"):
        TemporalGraph.from_events(shop(10_001).assign(relation=range(10_001)))
