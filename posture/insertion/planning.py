"""From two videos and a placement to an insertion."""

from collections.abc import Sequence
from functools import cached_property

from posture.errors import InputError
from posture.insertion.course import Course, course_of
from posture.insertion.drawing import Insertion
from posture.insertion.footage import Footage
from posture.insertion.ground import Ground, learn_ground
from posture.insertion.placement import Cue, Placement, place


class Planner:
    """Places one subject of the source in the scene, any number of times."""

    def __init__(self, source: Footage, scene: Footage, id: int | None = None) -> None:
        self.source, self.scene = source, scene
        self.id = source.cast.main if id is None else id
        self.course = course_of(source, self.id)
        self._grounds: dict[range, Ground | None] = {}

    @cached_property
    def movers(self) -> dict[int, Course]:
        return {id: course_of(self.scene, id) for id in self.scene.cast.subjects}

    def ground(self, frame: int) -> Ground | None:
        shot = self.scene.shot(frame)
        if shot not in self._grounds:
            self._grounds[shot] = learn_ground(self.scene, shot, self.movers.values())
        return self._grounds[shot]

    def cues(self, placement: Placement) -> list[Cue]:
        """Of every frame from the start, also those in which the object is out of the picture."""
        placement.check(self.scene.size, len(self.scene.source))
        learns = placement.at is not None and placement.height is None
        ground = self.ground(placement.start) if learns else None
        return place(self.course, self.source, self.scene, placement, ground)

    def insertion(self, placement: Placement) -> Insertion:
        cues, subject = self.cues(placement), self.source.cast[self.id]
        inside = [cue for cue in cues if cue.shows(self.scene.size)]
        if not inside:
            raise InputError(
                "the object never enters the {}x{} scene; choose another --at".format(
                    *self.scene.size
                )
            )
        shown = [cue for cue in inside if cue.source_frame in subject]
        notes = self._notes(placement, cues)
        return Insertion(self.source, self.id, self.scene, self.movers, shown, tuple(notes))

    def _notes(self, placement: Placement, cues: Sequence[Cue]) -> list[str]:
        notes = []
        if placement.at is not None and not placement.height and not self.ground(placement.start):
            notes.append(
                "nobody walks in the scene to learn heights from, so the object keeps its size "
                "relative to the frame; --height sets another"
            )
        last = cues[-1]
        if last.frame + 1 < len(self.scene.source) and last.shows(self.scene.size):
            at_cut = last.frame == self.scene.shot(last.frame)[-1]
            cause = "the scene has a cut" if at_cut else "its track in the source ends"
            notes.append(f"the object is last seen in frame {last.frame}, where {cause}")
        return notes
