"""The generator of Lee et al. 2019, from `posture train insertion`."""

import cv2
import numpy as np

from compositing.devices import Array, operations
from compositing.filters import weighted
from compositing.geometry import size_of
from compositing.resampling import moved
from posture.errors import InputError
from posture.insertion.methods import Method, Style
from posture.insertion.patches import Patches
from posture.training.extra import neural_errors

with neural_errors():
    from neural.insertion.inserter import Inserter
    from posture.training.patches import cut, to_picture, window


class Generated(Method):
    """Of the tracker's work it uses the box alone, and of the source no background."""

    takes_model = True

    def __init__(self, style: Style) -> None:
        super().__init__(style)
        if style.model is None:
            raise InputError("the method gan needs --model; `posture train insertion` makes one")
        with neural_errors():
            self._inserter = Inserter.load(style.model, style.device)
        self._next_frame = 0

    def margin(self, width: float, height: float) -> tuple[float, float]:
        left, top = -window(np.array([0, 0, width, height]))[:2]
        return left + 0.1 * width, top + 0.05 * height  # a frame's box may exceed the usual one

    def __call__(self, patches: Patches) -> Array:
        if patches.frame != self._next_frame:
            self._inserter.forget()
        self._next_frame = patches.frame + 1
        ops, settings = operations(patches.scene), self._inserter.settings
        source, scene = ops.get(patches.source), ops.get(patches.scene)
        area, size = window(patches.box), (settings.width, settings.height)
        u = cut(source, area, size)
        layer, matte = self._inserter(u, cut(scene, area, size))
        # Only a matte's correction is enlarged, so the object keeps its own resolution.
        base, change = (source, layer - u) if settings.form == "matte" else (0, layer)
        to_scene, full = to_picture(area, size), size_of(scene)
        layer = base + moved(change, to_scene, full, cv2.INTER_LINEAR)
        to_scene[:2, 2] -= to_scene[:2, :2].sum(axis=1)
        matte = moved(np.pad(matte, 1), to_scene, full, cv2.INTER_LINEAR)
        return ops.put(scene + weighted(layer - scene, matte))
