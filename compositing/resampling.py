"""Moving and scaling a picture or a mask without aliasing."""

import cv2
import numpy as np

from compositing.geometry import size_of, translation


def moved(
    image: np.ndarray,
    matrix: np.ndarray,
    size: tuple[int, int],
    filter: int = cv2.INTER_CUBIC,
    *,
    is_mask: bool = False,
) -> np.ndarray:
    """The picture of `size` to which an affine `matrix` takes `image`, without aliasing.

    Beyond its edge a picture goes on as it ends, and a mask is empty.
    """
    filter = cv2.INTER_LINEAR if is_mask else filter
    x, y = matrix[:2, 2].round().astype(int).tolist()
    if not is_mask and np.abs(matrix - translation(x, y)).max() < 1e-6:
        part = image[-y : size[1] - y, -x : size[0] - x]
        if x <= 0 and y <= 0 and size_of(part) == size:
            return part
        filter = cv2.INTER_NEAREST
    scale = float(np.hypot(*matrix[:2, 0]))
    if is_mask:
        rim = 2 + int(2 / scale)
        image, matrix = np.pad(image, rim).astype(np.float32), matrix @ translation(-rim, -rim)
    while scale < 0.35 and min(image.shape[:2]) > 1:
        image, matrix, scale = cv2.pyrDown(image), matrix @ np.diag([2, 2, 1]), 2 * scale
    if scale < 0.9:
        # A blur and not a resize, whose grid would shift with the crop and make edges crawl.
        sigma = 0.4 * (scale**-2 - 0.7) ** 0.5
        image = cv2.GaussianBlur(image, (0, 0), sigma, borderType=cv2.BORDER_REPLICATE)
    border = cv2.BORDER_CONSTANT if is_mask else cv2.BORDER_REPLICATE
    return cv2.warpAffine(image, matrix[:2], size, flags=filter, borderMode=border)
