import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from hcbi.observations.plan import cut, cut_at_pauses
from hcbi.observations.store import waves


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(20, 3000), st.integers(1, 900), st.integers(20, 600), st.floats(0, 0.03))
def test_segments_tile_the_frames_and_outlast_more_frames(count, more, length, rate):
    angles = rate * np.arange(count + more) * (1 + np.arange(count + more) / 8000)
    cuts = cut(angles[:count], length, 1.5)
    assert [a for a, _ in cuts] + [count] == [0] + [b for _, b in cuts]
    assert all(10 <= b - a <= length and np.ptp(angles[a:b]) <= 1.5 for a, b in cuts)
    assert set(cuts[:-2]) <= set(cut(angles, length, 1.5))


def test_a_short_end_is_evened_out_and_a_jump_ends_a_segment():
    assert cut(np.zeros(1210), 600, 1) == [(0, 600), (600, 905), (905, 1210)]
    assert cut(np.repeat([0, 5, 9], [100, 3, 50]), 600, 1) == [(0, 100), (103, 153)]


def test_a_pause_ends_a_segment_unless_the_bursts_are_too_short():
    still = np.zeros(200)
    assert cut_at_pauses(still, [70, 74], 100, 1) == [(0, 70), (74, 137), (137, 200)]
    assert cut_at_pauses(still, [50, *range(100, 200, 5)], 600, 1) == [(0, 50), (50, 200)]
    assert cut_at_pauses(np.arange(200.0), [70], 600, 1) == []


def test_ranks_left_over_join_those_that_have_a_segment():
    assert waves([0, 8], [1, 2, 3, 4, 5, 6, 7, 9], 3) == [[0, 8], [1, 2, 3, 4, 5, 6], [7, 9]]
