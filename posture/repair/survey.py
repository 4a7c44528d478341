"""One pass over small copies of the frames, which finds the frozen and the overwritten ones."""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from posture.ranges import runs

SURVEY_PIXELS = 128 * 72
_CHANGED = 10  # levels; coding noise stays below this at the survey's size
_LEAST_MOTION = 8  # the peak change under which a freeze cannot be told from stillness
_STILL = 0.25  # a repeated frame changes by less than this share of the motion around it
_PATTERN_REACH = 75  # frames on each side in which further repeats make a pattern


@dataclass(frozen=True)
class Finding:
    """Frames that look damaged. Only those that are `sure` may be replaced unasked."""

    frames: range
    kind: str
    sure: bool


@dataclass(frozen=True)
class Survey:
    """What consecutive `frames` show. The arrays tell how each differs from the one before.

    Attributes
    ----------
    peak, spread : the largest change of a pixel and the root mean square, in levels.
    findings : in the clip's frame numbers.
    """

    frames: range
    peak: np.ndarray
    spread: np.ndarray
    findings: list[Finding]

    def repeats(self) -> list[int]:
        """The frames that repeat the one before, while those around them move."""
        around = cv2.dilate(self.peak[None], np.ones((1, 7), np.uint8))[0]
        still = (self.peak < _STILL * around) & (around >= _LEAST_MOTION)
        return (self.frames.start + 1 + np.flatnonzero(still[1:])).tolist()

    def jumps_at(self, frame: int) -> bool:
        """Whether the picture changes much more at `frame` than just before and after it."""
        at = frame - self.frames.start
        if not 1 < at < len(self.spread):
            return False
        around = np.r_[self.spread[max(1, at - 3) : at], self.spread[at + 1 : at + 4]]
        return bool(self.spread[at] > 1.8 * np.sort(around)[-2:][0] + 1)


def survey_size(size: tuple[int, int]) -> tuple[int, int]:
    """`size` halved until it is near the survey's, since halving is the cheapest reduction."""
    width, height = size
    while width * height > 2.2 * SURVEY_PIXELS and min(width, height) >= 16:
        width, height = width // 2, height // 2
    return width, height


def survey(frames: range, lumas: Iterable[np.ndarray], rate: float) -> Survey:
    """Look through the small uint8 brightness images of `frames`, holding only a few."""
    peak, spread = np.zeros((2, len(frames)), np.float32)
    cuts = np.zeros(len(frames), bool)
    watch, previous, last = _OverwriteWatch(rate), None, 0.0
    for at, luma in enumerate(lumas):
        if previous is None:
            watch.first = previous = luma
            continue
        peak[at] = cv2.norm(luma, previous, cv2.NORM_INF)
        spread[at] = change = cv2.norm(luma, previous, cv2.NORM_L2) / luma.size**0.5
        jumped = change > 1.3 * last + 1
        if jumped or watch.is_open:
            watch.see(at, previous, luma, change, jumped)
            cuts[at] = jumped and change > 20 and not _same_shot(previous, luma)
        previous, last = luma, change
    found = watch.finish(len(frames))
    for finding in found:  # their edges are no motion, and their stillness is no freeze
        cuts[finding.frames.start : finding.frames.stop + 1] = True
    covered = np.zeros(len(frames), bool)
    for finding in found:
        covered[finding.frames.start : finding.frames.stop] = True
    found += [f for f in _freezes(peak, spread, cuts) if not covered[f.frames.start]]
    shifted = [
        Finding(frames[f.frames.start : f.frames.stop], f.kind, f.sure)
        for f in sorted(found, key=lambda f: f.frames.start)
    ]
    return Survey(frames, peak, spread, shifted)


def _freezes(peak: np.ndarray, spread: np.ndarray, cuts: np.ndarray) -> list[Finding]:
    """Motion that stops dead, and then jumps to where it would have been."""
    stills = _still_runs(peak, spread)
    starts = np.array([run.start for run in stills])
    lengths = np.array([len(run) for run in stills])
    repeated = np.zeros(len(peak), bool)
    for run in stills:
        repeated[run.start : run.stop] = True
    findings = []
    for run in stills:
        near = slice(
            *np.searchsorted(starts, [run.start - _PATTERN_REACH, run.stop + _PATTERN_REACH])
        )
        alike = starts[near][np.abs(lengths[near] - len(run)) <= 1]
        regular = len(alike) >= 4 and np.ptp(np.diff(alike)) <= 2
        if regular or (len(run) <= 3 and len(alike) >= 6) or cuts[run.start - 1]:
            continue
        moving = ~(repeated | cuts)
        before = slice(max(1, run.start - 4), run.start)
        after = slice(run.stop + 1, run.stop + 5)
        sides = [spread[side][moving[side]] for side in (before, after)]
        usual = [float(np.median(side)) for side in sides if len(side)]
        if not usual or (len(sides[0]) < 2 and run.start > 2):
            continue
        ended = run.stop < len(peak) and not cuts[run.stop]
        jump = spread[run.stop] / np.mean(usual) if ended else 0
        sure = jump >= (1.3 if len(run) == 1 else 1.15)
        if sure or len(run) > 2:
            findings.append(Finding(run, "frozen", bool(sure)))
    return findings


def _still_runs(peak: np.ndarray, spread: np.ndarray) -> list[range]:
    """Stretches that are still, right after a frame that moved."""
    # A keyframe codes a repeated picture afresh. That changes it everywhere a little, whereas
    # slow motion changes a few places.
    motion = np.where(peak < np.minimum(12 * spread, 24), peak / 3, peak)
    stops = (motion[1:] < _STILL * peak[:-1]) & (peak[:-1] >= _LEAST_MOTION)
    found: list[range] = []
    for start in (np.flatnonzero(stops) + 1).tolist():
        if found and start <= found[-1].stop:
            continue
        limit = _STILL * min(
            peak[start - 1], 1.5 * peak[max(0, start - 4) : start - 1].max(initial=0) or 255
        )
        stop = start
        while stop < len(peak) and motion[stop] < limit:
            stop += 1
        resumes = stop == len(peak) or peak[stop] > 2 * limit
        if (
            stop > start
            and resumes
            and np.median(peak[start:stop]) < limit + 3 * (stop == start + 1)
        ):
            found.append(range(start, stop))
    return found


class _OverwriteWatch:
    """Follows a stretch in which part of the picture is covered, until the picture comes back."""

    def __init__(self, rate: float) -> None:
        self.first: np.ndarray | None = None
        self._rate = rate
        self._findings: list[Finding] = []
        self._start = 0
        self._good: np.ndarray | None = None  # the frame before the stretch
        self._cover: _Cover | None = None
        self._onset = 0.0

    @property
    def is_open(self) -> bool:
        return self._good is not None

    def see(
        self, at: int, previous: np.ndarray, luma: np.ndarray, change: float, jumped: bool
    ) -> None:
        """Called for each frame that jumps, and for every frame while a stretch is open."""
        good, cover = self._good, self._cover
        if good is not None and cover is not None:
            if _cover(good, luma):
                return
            self._good = None
            if _cover(luma, previous):  # it ends as abruptly as it began; a fade does not
                brief = at - self._start <= self._rate
                sure = (cover.spans or brief) and (not cover.whole or _same_shot(good, luma))
                self._findings.append(Finding(range(self._start, at), cover.kind, sure))
            return
        if good is not None and self._returns(at, good, previous, luma, change):
            return
        if not jumped:
            return
        if cover := _cover(previous, luma):
            self._start, self._good, self._cover = at, previous, cover
        elif (
            self.first is not None
            and (cover := _cover(luma, previous))
            and _cover(luma, self.first)
        ):
            self._findings.append(
                Finding(range(at), cover.kind, cover.spans and not cover.whole and at <= self._rate)
            )
        elif good is None and change > 8:
            self._start, self._good, self._cover, self._onset = at, previous, None, change
        if cover:
            self.first = None

    def finish(self, count: int) -> list[Finding]:
        if self._good is not None and (cover := self._cover):
            sure = cover.spans and not cover.whole and count - self._start <= self._rate
            self._findings.append(Finding(range(self._start, count), cover.kind, sure))
        return self._findings

    def _returns(
        self, at: int, good: np.ndarray, previous: np.ndarray, luma: np.ndarray, change: float
    ) -> bool:
        """Whether the picture from before a brief excursion is back: a flash, or a glitch."""
        if at - self._start > self._rate:
            self._good = None
            return False
        away = cv2.norm(luma, good, cv2.NORM_L2) / luma.size**0.5
        if away > 0.6 * min(self._onset, change):
            return False
        self._good = None
        band = _is_foreign_band(good, previous)
        self._findings.append(
            Finding(range(self._start, at), "overwritten" if band else "flash", band)
        )
        return True


@dataclass(frozen=True)
class _Cover:
    kind: str
    whole: bool  # nothing of the picture is left
    spans: bool  # it reaches from edge to edge


def _cover(good: np.ndarray, suspect: np.ndarray) -> _Cover | None:
    """The rectangle of one colour, or of noise, that hides part of `good` in `suspect`."""
    changed = cv2.absdiff(good, suspect) > _CHANGED
    if changed.mean() < 0.02:
        return None
    values = suspect[changed]
    value = int(np.convolve(np.bincount(values, minlength=256), np.ones(5), "same").argmax())
    inner = changed[:, 1:] & changed[:, :-1]
    if inner.sum() > 50 and abs(_likeness(suspect[:, 1:][inner], suspect[:, :-1][inner])) < 0.35:
        value, tolerance = int(values.mean()), 3 + 2.5 * float(values.std())
        blank = cv2.blur(cv2.absdiff(suspect, np.full_like(suspect, value)), (3, 3)) <= tolerance
    else:
        blank = cv2.absdiff(suspect, np.full_like(suspect, value)) <= 4
    core = cv2.morphologyEx(
        (blank & changed).view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8)
    )
    count, _, stats, _ = cv2.connectedComponentsWithStats(core)
    if count < 2 or (blank & changed).sum() < 0.3 * changed.sum():
        return None
    # Grow the largest piece to the whole rectangle, over parts that had this brightness already.
    left, top, width, height, _ = stats[1 + stats[1:, cv2.CC_STAT_AREA].argmax()]
    if blank[top : top + height, left : left + width].mean() < 0.92:
        return None
    rows = _run_around(blank[:, left : left + width].mean(axis=1) > 0.9, top + height // 2)
    columns = _run_around(blank[rows].mean(axis=0) > 0.9, left + width // 2) if rows.stop else rows
    hidden = good[rows, columns]
    if hidden.size < 0.03 * good.size or changed[rows, columns].sum() < 0.3 * changed.sum():
        return None
    if np.ptp(hidden) <= 2 * _CHANGED:  # a blank area that merely changed its brightness
        return None
    whole = hidden.size > 0.9 * good.size
    spans = max(np.divide(hidden.shape, good.shape)) > 0.95
    return _Cover("black" if whole and value < 32 else "overwritten", whole, bool(spans))


def _run_around(mask: np.ndarray, at: int) -> slice:
    return next((slice(run.start, run.stop) for run in runs(mask) if at in run), slice(0, 0))


def _is_foreign_band(good: np.ndarray, suspect: np.ndarray) -> bool:
    """Whether some rows show another picture altogether, while the rest go on as before."""
    rows = (cv2.absdiff(good, suspect) > _CHANGED).mean(axis=1) > 0.6
    if not 0.1 < rows.mean() < 0.85 or len(runs(rows)) > 3:
        return False
    return (
        _likeness(good[rows], suspect[rows]) < 0.4 and _likeness(good[~rows], suspect[~rows]) > 0.8
    )


def _same_shot(first: np.ndarray, second: np.ndarray) -> bool:
    """The same layout, or under a moving camera the same mix of brightnesses."""
    counts = [np.bincount(image.ravel() >> 4, minlength=16) for image in (first, second)]
    return _likeness(first, second) > 0.5 or np.minimum(*counts).sum() > 0.85 * first.size


def _likeness(first: np.ndarray, second: np.ndarray) -> float:
    """The correlation; 1 if either is blank."""
    a, b = first.ravel() - first.mean(), second.ravel() - second.mean()
    scale = np.sqrt((a * a).sum() * (b * b).sum())
    return float((a * b).sum() / scale) if scale > a.size else 1.0
