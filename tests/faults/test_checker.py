"""The checker must fail when it should: on a flawed service, and on a sound record with one thing changed."""

import copy
import math

import pytest

from tests.faults import driver
from tests.faults.checker import CHECKS, check

pytestmark = pytest.mark.xdist_group("checker")


@pytest.mark.parametrize(
    ("flaw", "violation"), [("no_deduplication", "doubled"), ("no_catching_up", "stale")]
)
def test_a_flawed_service_is_caught(flaw, violation, tmp_path):
    record = driver.run("redis", tmp_path, workers=2, labels=3000, kills=0, faults=["remake"], flaw=flaw)
    assert violation in check(record.lives)


def test_flawed_rebuilds_are_caught(tmp_path):
    faults, flaw = ["edit_on_two_workers"] * 4, "no_settling+no_outdating"
    record = driver.run("redis", tmp_path, workers=2, labels=0, kills=0, faults=faults, flaw=flaw)
    assert {"misrecorded", "miscomputed", "diverged"} <= set(check(record.lives))


@pytest.fixture(scope="module")
def lives(tmp_path_factory):
    folder, faults = tmp_path_factory.mktemp("run"), ["edit_on_two_workers", "pause_past_trim", "remake"]
    lives = driver.run("sqlite", folder, workers=2, labels=0, kills=0, faults=faults).lives
    assert check(lives) == {}
    return {
        "kept": next(life for life in lives if life.name == "kept"),
        "trimmed": next(life for life in lives if life.name == "trimmed"),
        "deleted": next(life for life in lives if life.deleted),
    }


def one_bit_off(read):
    first, *others = read.scores
    label, score = next(iter(first.items()))
    return read._replace(scores=[first | {label: math.nextafter(score, math.inf)}, *others])


# The first entry of the trimmed model is one that the store no longer has.
def lost(life):
    del life.log[0]


def doubled(life):
    life.log.append(life.log[0])


def unsent(life):
    life.writes = [write for write in life.writes if write.effects != life.writes[0].effects]


def misplaced(life):
    life.writes[0] = life.writes[0]._replace(version=life.writes[0].version + 1, new=True)


def stale(life):
    last = life.last_reads[0]
    earlier = max((read for read in life.reads if read.version < last.version), key=lambda read: read.version)
    life.reads.append(earlier._replace(began=last.began))


def miscomputed(life):
    life.reads.append(one_bit_off(next(read for read in life.reads if read.version)))


def diverged(life):
    life.last_reads[-1] = one_bit_off(life.last_reads[-1])


def misrecorded(life):
    life.records = life.records | {"never labelled": 0}


def surprising(life):
    life.surprises.append("an answer of 500")


@pytest.mark.parametrize("kind", ["kept", "trimmed", "deleted"])
@pytest.mark.parametrize("violation", CHECKS)
def test_each_check_can_fail(lives, kind, violation):
    life = copy.copy(lives[kind])
    vars(life).update({name: value[:] for name, value in vars(life).items() if isinstance(value, list)})
    globals()[violation](life)
    found = check([life])
    assert violation in found
    # A changed log also changes the replay.
    assert violation in ("lost", "doubled") or len(found) == 1
