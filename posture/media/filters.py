"""FFmpeg's filters, on arrays."""

from collections.abc import Iterator

import av
import numpy as np

from posture.source import reduced

_LEAST_SIDE = 32  # two macroblocks


def minterpolate(before: np.ndarray, after: np.ndarray, length: int) -> Iterator[np.ndarray]:
    """`length` RGB frames between two, by motion compensation. The filter works in 8 bits."""
    height, width = before.shape[:2]
    padding = (0, max(_LEAST_SIDE - height, 0)), (0, max(_LEAST_SIDE - width, 0)), (0, 0)
    first, last = (
        np.pad(reduced(one, (width, height)), padding, "edge") for one in (before, after)
    )
    chain = {
        "buffer": f"video_size={first.shape[1]}x{first.shape[0]}:pix_fmt=rgb24:time_base=1",
        "format": "yuv444p",
        "minterpolate": "fps=1:mi_mode=mci:mc_mode=aobmc:me_mode=bidir:scd=none",
        "trim": f"start_pts=2:end_pts={length + 2}",
        "buffersink": None,
    }
    graph = av.filter.Graph()
    graph.link_nodes(*(graph.add(name, options) for name, options in chain.items())).configure()
    # The filter needs a frame on each side of the pair that it works on.
    for time, image in ((0, first), (1, first), (length + 2, last), (length + 3, last)):
        picture = av.VideoFrame.from_ndarray(image, "rgb24")
        picture.pts = time
        graph.vpush(picture)
    graph.vpush(None)
    for _ in range(length):
        image = graph.vpull().to_ndarray(format="rgb24")[:height, :width]
        yield image.astype(before.dtype) * (np.iinfo(before.dtype).max // 255)
