"""From the user's request to the gaps of a clip, and from each gap to its new frames."""

import operator
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, cast

import cv2
import numpy as np

from compositing.geometry import size_of
from posture.errors import InputError
from posture.ranges import Span, parse_additions, parse_spans, runs
from posture.repair.cadence import Renumbered, Repairer, keeping_cadence
from posture.repair.damage import Damage, find_damage
from posture.repair.fields import by_field
from posture.repair.methods import METHODS
from posture.repair.survey import Survey, survey, survey_size
from posture.report import Frames, Gap, Observer, Report
from posture.scene.window import reach, thumbnail_size
from posture.source import FrameSource, reduced
from posture.timeline import Timeline, find_holes

if TYPE_CHECKING:
    from posture.media import Clip, Edit
    from posture.repair.donors import Donor
    from posture.repair.gap import Repair
    from posture.repair.retouch import Retouched

_MOST_DONORS = 2000


@dataclass(frozen=True)
class _Surroundings:
    """Masks over the timeline's slots."""

    damaged: np.ndarray
    repeats: np.ndarray


class _Remembering:
    """A source that keeps the thumbnails of a survey, so that the repair reads no frame again."""

    def __init__(self, source: FrameSource) -> None:
        self.size, self.rate, self._source = source.size, source.rate, source
        self._small = thumbnail_size(source.size)
        self._kept: dict[int, np.ndarray] = {}

    def __len__(self) -> int:
        return len(self._source)

    def frame(self, index: int) -> np.ndarray:
        return self._source.frame(index)

    def thumbnail(self, index: int, size: tuple[int, int]) -> np.ndarray:
        if size == self._small and index in self._kept:
            return self._kept[index]
        return self._source.thumbnail(index, size)

    def remember(self, index: int) -> np.ndarray:
        self._kept[index] = self.thumbnail(index, self._small)
        return self._kept[index]

    def forget_all_but(self, wanted: np.ndarray) -> None:
        self._kept = {index: image for index, image in self._kept.items() if wanted[index]}


class Plan:
    """Which slots of a timeline are to be repaired. `clip` is the source, if that is a file."""

    def __init__(
        self,
        source: FrameSource,
        timeline: Timeline,
        observer: Observer,
        clip: "Clip | None" = None,
    ) -> None:
        self.timeline, self._source, self._clip = timeline, _Remembering(source), clip
        self._observer = observer
        self.chosen = timeline.added.copy()
        self.damage: list[Damage] = []
        self.done: dict[range, Gap] = {}
        self.lent: dict[range, list[Sequence[Donor]]] = {}  # the donors of each gap's frames
        self._notes: list[str] = []
        self._pending: list[str] = []
        self._donors: np.ndarray | None = None
        self._whole: Survey | None = None
        self._latest: tuple[range, _Surroundings] | None = None
        self._retouched: Retouched | None = None
        self._named = self.chosen.copy()  # missing altogether, whatever a mask leaves of them
        self._touched = np.zeros_like(self.chosen)

    @classmethod
    def for_clip(
        cls, clip: "Clip", add: str | Mapping[int, int] | None, observer: Observer
    ) -> "Plan":
        """A plan over a file's frames, its holes and the frames to `add`."""
        additions: Counter[int] = Counter()
        for before, count in parse_additions(add) if isinstance(add, str) else (add or {}).items():
            additions[before] += count
        holes = find_holes(clip.times, exact=clip.path.is_dir())
        timeline = Timeline(clip.times, clip.step, float(clip.time_base), holes, additions)
        plan = cls(clip, timeline, observer, clip)
        plan._pending = list(clip.notes)
        return plan

    def choose(self, missing: Frames | None, retouched: "Retouched | None" = None) -> list[range]:
        """Take the frames named, or with None those that are surely damaged. Returns the gaps.

        With a `retouched` source, its frames stand for the good ones, also as donors.
        """
        timeline = self.timeline
        if missing is None:
            self._whole = self._search()
            self.damage = find_damage(timeline, self._whole, self._clip)
            stretches = [damage.slots for damage in self.damage if damage.sure]
        else:
            stretches = [timeline.locate(span) for span in self.spans(missing)]
        for slots in stretches:
            self.chosen[slots.start : slots.stop] = True
        if retouched is not None:
            self._named = self.chosen.copy()
            self.chosen[timeline.slots[retouched.covered]] = True
            retouched.lost = self.chosen[timeline.slots]
            self._touched[timeline.slots[retouched.touched & ~retouched.lost]] = True
            self._retouched, self._source = retouched, _Remembering(retouched)
        if self.chosen[timeline.slots].all():
            raise InputError("every frame is missing, so there is nothing to restore them from")
        gaps = runs(self.chosen)
        for gap in gaps:
            timeline.check_length(len(gap), timeline.spelling(gap))
        for note in [*self._pending, *self._hole_notes(named=missing is not None)]:
            self.note(note)
        return gaps

    def note(self, text: str) -> None:
        self._notes.append(text)
        self._observer.note(text)

    def report(self) -> Report:
        timeline, gaps = self.timeline, runs(self.chosen)
        doubtful = [damage for damage in self.damage if not damage.sure]
        return Report(
            gaps=tuple(
                self.done.get(gap) or self.describe(gap)
                for gap in sorted(gaps + runs(self._touched), key=lambda gap: gap.start)
            ),
            doubtful=tuple(self.describe(damage.slots, damage.kind) for damage in doubtful),
            missing=",".join(map(timeline.spelling, runs(self.chosen & ~timeline.added))),
            uncertain=",".join(timeline.spelling(damage.slots) for damage in doubtful),
            notes=tuple(self._notes),
        )

    @property
    def changed(self) -> np.ndarray:
        """The mask of the slots that get new pixels."""
        return self.chosen | self._touched

    def edit(self, clip: "Clip", method: str) -> "Edit":
        """The output: every frame that is shown, and the absent ones that were chosen."""
        from posture.media import Edit, Patch
        from posture.media.retouch import RetouchedEdit

        timeline = self.timeline
        slots = np.flatnonzero(self.chosen | (timeline.frames >= 0))
        patches = [
            Patch(run, partial(self.frames, slots[run.start : run.stop].tolist(), method))
            for run in runs(self.changed[slots])
        ]
        # A frame that is only partly new counts as kept, so that a lossless file holds it exactly.
        kept = np.where(
            self.chosen if self._retouched is None else self._named, -1, timeline.frames
        )[slots]
        parts = clip, kept, timeline.times[slots], patches, timeline.pauses
        if self._retouched is None:
            return Edit(*parts)
        originals = np.minimum(np.searchsorted(timeline.slots, slots), len(clip) - 1)
        return RetouchedEdit(*parts, originals=originals, redrawn=lambda i: self._redrawn(slots[i]))

    def frames(self, slots: Iterable[int], method: str) -> Iterator[np.ndarray]:
        """The new frames of rising changed slots, which cut no gap."""
        gaps = {gap.start: gap for gap in runs(self.chosen)}
        touched = {run[-1]: run for run in runs(self._touched)}
        for slot in slots:
            if slot in gaps:
                for place, image in zip(gaps[slot], self.draw(gaps[slot], method), strict=True):
                    if (mask := self._redrawn(place)) is not None:
                        image = np.where(mask[..., None], image, self._filmed(place))
                    yield image
            elif self._touched[slot]:
                image = self._filmed(slot)
                if slot in touched and touched[slot] not in self.done:
                    self._finish(touched[slot])
                yield image

    def _filmed(self, slot: int) -> np.ndarray:
        frame = int(self.timeline.frames[slot])
        if self._clip is not None:
            self._clip.focus = frame
        return self._source.frame(frame)

    def _redrawn(self, slot: int) -> np.ndarray | None:
        """The mask of a changed slot's new pixels, or None if all are new."""
        if self._retouched is None or self._named[slot]:
            return None
        return self._retouched.redrawn(int(self.timeline.frames[slot]))

    def _finish(self, run: range) -> None:
        assert self._retouched is not None
        method, notes = self._retouched.summary(self.timeline.frames_in(run))
        self.done[run] = replace(self.describe(run), method=method, notes=notes)
        self._observer.repaired(self.done[run])

    def spans(self, frames: Frames) -> list[Span]:
        """Text, a range, a mask over the frames, or a list of numbers and ranges."""
        if isinstance(frames, str):
            return parse_spans(frames)
        is_many = isinstance(frames, Iterable) and not isinstance(frames, range)
        items: list[Any] = list(cast(Iterable[Any], frames)) if is_many else [frames]
        if items and all(isinstance(item, bool | np.bool_) for item in items):
            if len(items) != len(self._source):
                raise InputError(f"the mask has {len(items)} values for {len(self._source)} frames")
            items = list(runs(np.array(items)))
        spans: list[Span] = []
        for item in items:
            if isinstance(item, range) and item.step == 1:
                if item.stop < item.start:
                    raise InputError(f"{item} runs backwards")
                spans += [Span(item.start, item.stop - 1)] if item else []
            elif isinstance(item, str | range):
                spans += self.spans(item if isinstance(item, str) else list(item))
            elif not hasattr(item, "__index__"):
                raise InputError(f"{item!r} is no frame number; give numbers or range objects")
            elif spans and spans[-1].last == operator.index(item) - 1 and not spans[-1].in_seconds:
                spans[-1] = Span(spans[-1].first, operator.index(item))
            else:
                spans.append(Span(operator.index(item), operator.index(item)))
        return spans

    def borrow_from(self, donors: Frames | None) -> None:
        """Take postures from one range of frames only."""
        if donors is None:
            return
        spans = self.spans(donors)
        if len(spans) != 1:
            raise InputError("the donors are one range of frames, such as 200-260")
        slots, mask = self.timeline.locate(spans[0]), np.zeros_like(self.chosen)
        if len(slots) > _MOST_DONORS:
            raise InputError(f"{len(slots)} donors are too many; name at most {_MOST_DONORS}")
        mask[slots.start : slots.stop] = True
        if not (mask & ~self.chosen)[self.timeline.slots].any():
            raise InputError(f"the donors {spans[0]} are all missing themselves; name good frames")
        self._donors = mask
        if self._retouched is not None:
            self._retouched.donors = self.timeline.frames_in(slots)

    def describe(self, slots: range, kind: str | None = None) -> Gap:
        timeline = self.timeline
        if kind is None and self._retouched is not None and not self._named[slots].any():
            kind = self._retouched.kind
        if kind is None:
            found = (d.kind for d in self.damage if d.sure and d.slots.start in slots)
            lacking = not timeline.frames_in(slots)
            plain = "added" if timeline.added[slots].all() else "hole" if lacking else "named"
            kind = next(found, plain)
        numbers = timeline.numbers(slots)
        return Gap(numbers[0], numbers[-1], *timeline.seconds(slots), kind)

    def draw(self, gap: range, method: str) -> Iterator[np.ndarray]:
        """The gap's new frames. Its entry in `done` is made before the first is given."""
        timeline, around = self.timeline, self.surroundings(gap)
        unusable = self.unusable(gap)
        # Damage next to the gap cannot serve as its edge, so the repair bridges that too.
        bridged = next(run for run in runs(unusable) if gap.start in run)
        if len(bridged) == len(timeline):
            raise InputError("all the other frames are damaged too, so nothing can be restored")
        repair: Repairer = partial(_repair, method)
        if self._clip is not None and self._clip.is_interlaced:
            repair = by_field(repair)
        source = Renumbered(self._source, timeline.frames, self._source.rate)
        self._observer.starting(self.describe(gap))
        result = keeping_cadence(repair, around.repeats)(source, bridged, unusable, self._donors)
        notes, near = list(result.notes), reach(timeline.rate, gap)
        for run in runs(around.damaged & ~self.chosen & (timeline.frames >= 0)):
            if run.start < gap.stop + near and run.stop > gap.start - near:
                notes.append(f"not used, since it looks damaged too: {timeline.spelling(run)}")
        done = replace(
            self.describe(gap),
            method=result.method,
            confidence=None if result.confidence is None else float(result.confidence),
            notes=tuple(notes),
        )
        if gap not in self.done:
            self._observer.repaired(done)
        self.done[gap] = done
        lent = result.donors or [()]  # repeats and fields change their number
        self.lent[gap] = [lent[(slot - bridged.start) * len(lent) // len(bridged)] for slot in gap]
        return islice(result.frames, gap.start - bridged.start, gap.stop - bridged.start)

    def unusable(self, gap: range) -> np.ndarray:
        """The mask of the slots that a gap's repair may not read."""
        return self.chosen | self.surroundings(gap).damaged | (self.timeline.frames < 0)

    def surroundings(self, gap: range) -> _Surroundings:
        """Look around a gap for further damage and for repeats. This also fills a file's cache."""
        if self._clip is not None:
            self._clip.focus = self.timeline.frames_in(gap).start
        if self._latest is not None and (self._whole or self._latest[0] == gap):
            return self._latest[1]
        timeline, near = self.timeline, reach(self.timeline.rate, gap)
        wanted = np.zeros(len(timeline), bool) if self._donors is None else self._donors.copy()
        wanted[max(0, gap.start - near) : gap.stop + near] = True
        if self._clip is None:
            wanted &= ~self.chosen  # the frames that an array lacks may hold anything
        self._source.forget_all_but(wanted[timeline.slots])
        surveys = [self._whole] if self._whole else map(self._survey, runs(wanted[timeline.slots]))
        damaged, repeats = np.zeros((2, len(timeline)), bool)
        for part in surveys:
            repeats[timeline.slots[part.repeats()]] = True
            for damage in find_damage(timeline, part, self._clip):
                blank = damage.kind in ("black", "overwritten") and len(damage.slots) < near
                if damage.sure or blank:
                    damaged[damage.slots.start : damage.slots.stop] = True
        self._latest = gap, _Surroundings(damaged, repeats)
        return self._latest[1]

    def _hole_notes(self, *, named: bool) -> Iterator[str]:
        timeline = self.timeline
        for hole in timeline.long_holes:
            seconds = hole.count / timeline.rate
            yield f"{seconds:.0f} s are absent before frame {hole.before}, too long to fill"
        left = []
        for hole in timeline.holes if named else ():
            slots = timeline.slots_of_hole(hole)
            if self.chosen[slots].any():
                yield (
                    f"{timeline.spelling(slots)} is a hole before frame {hole.before}, so it is "
                    "filled, and its numbers stand for new frames"
                )
            elif hole.sure:
                left.append(timeline.spelling(slots))
        if left:
            more = f" and {len(left) - 5} more" * (len(left) > 5)
            yield f"holes that are not named stay unfilled: {','.join(left[:5])}{more}"

    def _search(self) -> Survey:
        """Survey every frame, keeping none."""
        frames, size = range(len(self._source)), survey_size(self._source.size)
        if self._clip is not None:
            images = self._clip.small_yuvs(size)
        else:
            images = (_small_yuv(self._source.frame(index)) for index in frames)
        report = partial(self._observer.progress, "Searching", total=len(frames))
        return survey(frames, _reported(images, report), self.timeline.rate)

    def _survey(self, frames: range) -> Survey:
        images = (_small_yuv(self._source.remember(index)) for index in frames)
        return survey(frames, images, self.timeline.rate)


def check_method(method: str) -> None:
    if method not in METHODS:
        raise InputError(f"there is no method {method!r}; choose from {', '.join(METHODS)}")


def checked_frames(frames: np.ndarray | Sequence[np.ndarray], rate: float) -> np.ndarray:
    """`frames` as one array, or an error that says what is wrong with them."""
    try:
        array = np.asarray(frames)
    except ValueError:
        raise InputError("the frames differ in size; give frames of one size") from None
    if array.ndim != 4 or array.shape[3] != 3 or not array.size:
        raise InputError(f"frames must be RGB of shape (T, H, W, 3), not {array.shape}")
    if array.dtype not in (np.uint8, np.uint16):
        raise InputError(f"frames must be uint8 or uint16, not {array.dtype}; scale them to 0-255")
    if not 0 < rate < np.inf:
        raise InputError(f"the rate must be a positive number of frames a second, not {rate}")
    return array


def _repair(
    method: str, source: FrameSource, gap: range, unusable: np.ndarray, donors: np.ndarray | None
) -> "Repair":
    from posture.repair.gap import repair_gap

    others = [run for run in runs(unusable) if run != gap]
    allowed = runs(donors)[0] if donors is not None and donors.any() else None
    return repair_gap(source, gap, unusable=others, method=method, donors=allowed)


def _small_yuv(image: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(reduced(image, survey_size(size_of(image))), cv2.COLOR_RGB2YCrCb)


def _reported(items: Iterable[np.ndarray], report: Callable[[int], None]) -> Iterator[np.ndarray]:
    for count, item in enumerate(items, 1):
        if count % 16 == 0:
            report(count)
        yield item
