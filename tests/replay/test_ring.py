import numpy as np
import pytest

from parl_apps.replay.ring import Ring


@pytest.mark.parametrize("seed", range(5))
def test_it_holds_what_a_list_would_while_it_grows_and_wraps(seed):
    rng, ring, kept = np.random.default_rng(seed), Ring(3000), []
    for turn in range(400):
        words = rng.integers(2**32, size=rng.integers(1, 20 + turn), dtype=np.uint32)
        while len(kept) == 12 or len(ring) + len(words) > 3000:
            ring.drop(len(kept.pop(0)))
        ring.append(words)
        kept.append(words)
        assert np.array_equal(np.concatenate(ring.held()), np.concatenate(kept))
        assert np.array_equal(ring.words[ring.place_of(np.arange(ring.end - len(words), ring.end))], words)
        if turn % 90 == 89:
            before, ring = ring, Ring(3000)
            ring.refill(before.held(), before.end)


def test_it_goes_round_no_more_room_than_it_needs():
    ring = Ring(10**6)
    for turn in range(1000):
        ring.drop(100 * (turn >= 16))
        ring.append(np.zeros(100, np.uint32))
    assert len(ring) == 1600 <= len(ring.words) <= 1700


def test_more_than_its_room_is_refused():
    with pytest.raises(ValueError, match="140 words"):
        Ring(100).refill([np.zeros(70, np.uint32)] * 2, 500)
