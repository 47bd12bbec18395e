"""`UnitAttention`'s passes, over the `P` units that are present. Each channel of a vector is a head."""

import numpy as np

from parl_apps.envs.contract import Floats
from parl_apps.nets.elementwise import HALF, ONE, ZERO, add_rows, inner, kernel, positive
from parl_apps.nets.matmul import matmul
from parl_apps.nets.unit_kernels import Present, _encode
from parl_apps.runtime.lanes import WIDTH, Lanes, if_above, load, magnitude, splat, store, total_of

SHARPNESS, LARGEST_SCORE = np.float32(4), np.float32(8)
_SHRINK = np.float32(1 / 16)
_T3, _T4, _T5, _T6 = np.array([1 / 6, 1 / 24, 1 / 120, 1 / 720], np.float32)
Layer = tuple[Floats, Floats]
"""A weight, and a bias as one row."""


@inner
def _power(score: Lanes) -> Lanes:
    """e to the clipped score, within 1e-4 of it: Taylor's series for a sixteenth, squared four times."""
    score = if_above(score, LARGEST_SCORE, LARGEST_SCORE, score)
    x = _SHRINK * if_above(-LARGEST_SCORE, score, -LARGEST_SCORE, score)
    power = ONE + x * (ONE + x * (HALF + x * (_T3 + x * (_T4 + x * (_T5 + x * _T6)))))
    for _ in range(4):
        power = power * power
    return power


@kernel
def weigh(units: Present, presence_P: Floats, count_B: Floats) -> None:
    for b in range(len(count_B)):
        count = ZERO
        for p in range(units.first_B[b], units.first_B[b + 1]):
            squares = splat(ZERO)
            for f in range(0, units.x_PF.shape[1], WIDTH):
                squares += load(units.x_PF, p, f) * load(units.x_PF, p, f)
            presence = min(total_of(squares), ONE)
            presence_P[np.uint64(p)] = presence
            count += presence
        count_B[b] = count


@kernel
def attend(
    units: Present,
    presence_P: Floats,
    layer: Layer,
    blocks: Floats,
    query_BK: Floats,
    out_BK: Floats,
    share_BK: Floats,
) -> None:
    """`share_BK` gets one over each head's sum of weights."""
    first, first_B, block = 0, units.first_B, blocks[0]
    while first < len(out_BK):
        stop, offset = _encode(units, first, layer[0], layer[1], block), first_B[first]
        for b in range(first, stop):
            for k in range(0, block.shape[1], WIDTH):
                query, codes, weights = SHARPNESS * load(query_BK, b, k), splat(ZERO), splat(ONE)
                for p in range(first_B[b], first_B[b + 1]):
                    code = positive(load(block, p - offset, k))
                    weight = presence_P[np.uint64(p)] * _power(query * code)
                    codes, weights = codes + weight * code, weights + weight
                share = ONE / weights
                store(out_BK, b, k, codes * share)
                store(share_BK, b, k, share)
        first = stop


@kernel
def attend_backward(
    units: Present,
    presence_P: Floats,
    layer: Layer,
    blocks: Floats,
    kept: tuple[Floats, Floats, Floats],
    grad_BK: Floats,
    grads: tuple[Floats, Floats, Floats],
) -> None:
    """`kept` are the last three arguments of `attend`. Adds to the layer's `grads`, and fills the query's."""
    (query_BK, out_BK, share_BK), (by_weight, by_bias, by_query_BK) = kept, grads
    first, first_B, block = 0, units.first_B, blocks[0]
    while first < len(grad_BK):
        stop, offset = _encode(units, first, layer[0], layer[1], block), first_B[first]
        for b in range(first, stop):
            for k in range(0, block.shape[1], WIDTH):
                query, out, by_query = SHARPNESS * load(query_BK, b, k), load(out_BK, b, k), splat(ZERO)
                common = load(grad_BK, b, k) * load(share_BK, b, k)
                for p in range(first_B[b], first_B[b + 1]):
                    code = positive(load(block, p - offset, k))
                    score = query * code
                    direct = common * presence_P[np.uint64(p)] * _power(score)
                    by_score = if_above(magnitude(score), LARGEST_SCORE, ZERO, direct * (code - out))
                    by_query += by_score * code
                    store(block, p - offset, k, if_above(code, ZERO, direct + by_score * query, ZERO))
                store(by_query_BK, b, k, SHARPNESS * by_query)
        by_codes = block[: first_B[stop] - offset]
        matmul(units.x_PF[offset : first_B[stop]].T, by_codes, by_weight, by_weight)
        add_rows(by_codes, by_bias)
        first = stop
