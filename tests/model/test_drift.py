"""One change in the error rate gives one alert, and no change gives none."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from river.drift import PageHinkley

from afterlabel_server.model.drift import BLOCK, CALM, CREEP, FEWEST_BLOCKS, JUMP, Drift


def errors(seed, *stretches):
    """Each stretch is a number of labels, and an error rate or its two ends."""
    rates = np.concatenate([np.linspace(ends[0], ends[-1], count) for count, *ends in stretches])
    return (np.random.default_rng(seed).random(len(rates)) < rates).tolist()


def watch(wrongs, drift=None, start=0):
    drift = drift or Drift()
    numbers = range(start + 1, start + len(wrongs) + 1)
    drift.add(bytes(wrongs), numbers, 0, numbers)
    return drift


@pytest.mark.parametrize("rate", [0.0, 0.02, 0.2, 0.5])
def test_a_steady_error_rate_gives_no_alert(rate):
    assert watch(errors(0, (60_000, rate))).count == 0


def test_a_model_that_improves_gives_no_alert():
    assert watch(errors(0, (2000, 0.9, 0.2), (5000, 0.2))).count == 0


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("after", [(0.9,), (0.9, 0.2), (0.45,)], ids=["for good", "relearned", "smaller"])
def test_a_jump_gives_one_alert_soon(after, seed):
    (alert,) = watch(errors(seed, (3000, 0.15), (3000, *after))).alerts
    assert 3000 < alert.labelled <= 3300


def test_a_jump_that_is_relearned_at_once_is_seen():
    assert watch(errors(0, (3000, 0.07), (10, 1.0), (20, 0.4), (3000, 0.07))).count == 1


def test_a_small_rise_is_seen_in_the_end():
    (alert,) = watch(errors(0, (10_000, 0.1), (5000, 0.2))).alerts
    assert alert.labelled > 10_000


def test_a_second_change_gives_a_second_alert():
    change = (500, 0.9, 0.15), (3000, 0.15)
    assert watch(errors(0, (3000, 0.15), *change, *change)).count == 2


@settings(max_examples=30)
@given(seed=st.integers(0, 1000), before=st.floats(0, 0.5), after=st.floats(0, 1))
def test_the_first_alert_comes_when_rivers_would(seed, before, after):
    wrongs = errors(seed, (1000, before), (2000, after))
    tests = [PageHinkley(FEWEST_BLOCKS, BLOCK * rise, limit, 1.0, "up") for rise, limit in (JUMP, CREEP)]

    def alarmed(end):
        for test in tests:
            test.update(sum(wrongs[end - BLOCK : end]))
        return any(test.drift_detected for test in tests)

    expected = next(filter(alarmed, range(CALM + BLOCK, len(wrongs) + 1, BLOCK)), None)
    assert next((alert.labelled for alert in watch(wrongs).alerts), None) == expected


@settings(max_examples=20)
@given(cut=st.integers(0, 1500), seed=st.integers(0, 100))
def test_saving_changes_nothing(cut, seed):
    wrongs, restored = errors(seed, (1000, 0.1), (500, 0.8)), Drift()
    restored.restore(json.loads(json.dumps(watch(wrongs[:cut]).state())))
    assert watch(wrongs[cut:], restored, cut).state() == watch(wrongs).state()
