"""The verdict, on evidence made by hand."""

import numpy as np
import pytest

from jaxelm.engine.run.judge import Evidence, Halves, Listed, judge
from jaxelm.engine.search import Obstacle
from jaxelm.engine.search.interface import Coverage

COUNT, STEPS = 30, 100_000


def sound(**changes):
    """Thirty minima at 0, 1, 2 and so on, all behind a barrier at 50, and all checks passed."""
    energy, zeros = np.arange(COUNT) * 1.0, np.zeros(COUNT)
    barriers = np.where(np.eye(COUNT), energy, 50.0)
    listed = Listed(
        energy,
        zeros,
        np.ones((COUNT, 16), bool),
        np.append(np.inf, barriers[0, 1:]),
        zeros,
        energy > 0,
        zeros > 0,
        zeros == 0,
        zeros,
    )
    halves = Halves(1 - np.eye(COUNT), np.stack([barriers] * 2))
    visits = np.ones((COUNT + 1, 24))
    evidence = Evidence(
        listed,
        halves,
        Coverage(frontier=np.inf, proves=False),
        STEPS,
        True,
        visits,
        visits,
        1.0,
        1e-6,
    )
    return evidence._replace(**changes)


def spoilt(rank, **values):
    listed = Listed(*(column.copy() for column in sound().listed))
    for name, value in values.items():
        getattr(listed, name)[rank] = value
    return sound(listed=listed)


def test_sound_evidence_vouches_for_all():
    verdict = judge(sound())
    assert verdict[:5] == (COUNT, True, Obstacle.NONE, False, 0)


@pytest.mark.parametrize(
    ("evidence", "obstacle"),
    [
        (spoilt(21, closed=False), Obstacle.OPEN),
        (spoilt(21, found_at=0.6 * STEPS), Obstacle.NEW),
        (spoilt(21, sighted=np.arange(16) < 2), Obstacle.RARE),
        (spoilt(21, sighted=np.arange(16) % 2 == 0), Obstacle.RARE),
        (
            spoilt(21, barrier=70)._replace(coverage=Coverage(frontier=60, proves=False)),
            Obstacle.UNREFINED,
        ),
        (spoilt(21, changed_at=0.6 * STEPS), Obstacle.FALLING),
        (spoilt(21, barrier=70)._replace(ceiling=60), Obstacle.CROWDED),
        (sound(lowest_waiting=20.5), Obstacle.UNVERIFIED),
        (sound(lowest_lost=20.5), Obstacle.LOST),
        (spoilt(21, verified=False), Obstacle.BOUND),
        (
            spoilt(21, verified=False)._replace(coverage=Coverage(frontier=np.inf, proves=True)),
            Obstacle.UNPROVEN,
        ),
    ],
)
def test_a_minimum_in_doubt_leaves_two_thirds_of_those_below_it(evidence, obstacle):
    assert judge(evidence)[:3] == (14, False, obstacle)


@pytest.mark.parametrize(
    ("settled", "obstacle"), [(True, Obstacle.NONE), (False, Obstacle.UNPROVEN)]
)
def test_low_paths_need_no_room_for_the_minima_below_a_barrier(settled, obstacle):
    settling = Coverage(frontier=np.inf, proves=True, settling=True)
    evidence = spoilt(21, barrier=70, verified=settled)._replace(ceiling=60, coverage=settling)
    assert judge(evidence).obstacle is obstacle


@pytest.mark.parametrize(
    ("changes", "obstacle"),
    [
        ({"enough": False}, Obstacle.SHORT),
        ({"coverage": Coverage(frontier=np.inf, proves=True, scanning=True)}, Obstacle.UNSCANNED),
        ({"visits": np.eye(COUNT + 1, 24) * (np.arange(24) < 5)}, Obstacle.FLATNESS),
        ({"gelman_rubin": 1.3}, Obstacle.MIXING),
        ({"gelman_rubin": np.nan}, Obstacle.MIXING),
        (
            {
                "halves": sound().halves._replace(
                    barriers=sound().halves.barriers * [[[1]], [[1.1]]]
                )
            },
            Obstacle.HALVES,
        ),
    ],
)
def test_a_run_in_doubt_vouches_for_nothing(changes, obstacle):
    assert judge(sound(**changes))[:3] == (0, False, obstacle)


def test_a_low_part_is_neither_tiny_nor_parts_equal_minima():
    assert judge(spoilt(14, verified=False)).vouched == 0
    evidence = spoilt(21, verified=False)
    evidence.listed.energy[12:15] = 12
    assert judge(evidence).vouched == 12


def test_a_few_minima_are_vouched_for_if_they_are_common_and_far_below_the_rare_ones():
    def vouched(gap, hits=100, **changes):
        evidence = spoilt(slice(2, None), sighted=np.arange(16) < 1)._replace(**changes)
        evidence.listed.energy[2:] += gap
        evidence.listed.hits[:2] = hits
        return judge(evidence).vouched

    assert [vouched(0), vouched(2.5), vouched(10)] == [0, 1, 2]
    assert [vouched(10, hits=[100, 3]), vouched(10, hits=[3, 100])] == [1, 0]
    assert [vouched(10, blocked=2), vouched(10, blocked=500)] == [2, 0]


def test_a_proof_or_a_wall_needs_no_saddle():
    assert judge(spoilt(5, verified=False, proven=True, changed_at=STEPS)).whole
    assert not judge(spoilt(5, verified=False, barrier=np.inf)).whole
    assert judge(spoilt(5, verified=False, barrier=np.inf)._replace(walls=True)).whole


def test_only_what_sampling_cannot_mend_is_stuck():
    assert judge(spoilt(21, verified=False)).stuck
    assert not judge(spoilt(21, verified=False, changed_at=STEPS / 4)).stuck
    assert not judge(spoilt(21, found_at=STEPS)).stuck
    floods = Coverage(frontier=np.inf, proves=True)
    assert not judge(spoilt(21, verified=False)._replace(coverage=floods)).stuck
