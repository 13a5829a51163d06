"""A bank's size through its history, as paths in a box of 1000 by 100."""

from bisect import bisect_left
from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple

from dreamfold.interfaces.inspector.reader import Reader

WIDTH, HEIGHT = 1000, 100
_SAMPLES = 250
# A shorter history, such as one import, has no shape in time.
_SHORTEST = timedelta(minutes=2)


class Curve(NamedTuple):
    line: str
    # The value at the top edge, which halves to a whole number.
    top: int
    last: int


class Growth(NamedTuple):
    episodes: Curve
    memories: Curve
    # The position at each of the evenly spaced samples, and whether the spacing is in time.
    positions: list[int]
    by_time: bool
    # The latest applied dream at each x that has one.
    dreams: dict[int, int]


def growth(reader: Reader, *, by_time: bool) -> Growth:
    start = reader.recorded_at(1)
    span = reader.recorded_at(reader.last) - start
    shares = [step / _SAMPLES for step in range(_SAMPLES + 1)]
    by_time = by_time and span >= _SHORTEST
    positions = [
        reader.position_at(start + span * share) if by_time else int(reader.last * share)
        for share in shares
    ]
    episodes, memories = reader.sizes(positions)
    dreams = {_x(bisect_left(positions, dream)): dream for dream in reader.applied_dreams()}
    return Growth(_curve(episodes), _curve(memories), positions, by_time, dreams)


def _x(sample: int) -> int:
    return sample * WIDTH // _SAMPLES


def _curve(values: Sequence[int]) -> Curve:
    top = _round_above(max(values))
    heights = [f"{HEIGHT * (1 - value / top):.1f}" for value in values]
    steps = (f"H{_x(i)}V{y}" for i, y in enumerate(heights) if i and y != heights[i - 1])
    return Curve(f"M0 {heights[0]}{''.join(steps)}H{WIDTH}", top, values[-1])


def _round_above(value: int) -> int:
    unit: int = 10 ** max(0, len(str(value)) - 2)
    return next(n * unit for n in (2, 4, 6, 10, 16, 20, 30, 40, 60, 80, 100) if n * unit > value)
