"""The kernel that paints one warped picture, a row at a time so that its loops vectorise."""

import numpy as np

from posture.jit import kernel

# Below this opacity there is only a soft shadow, for which the nearest pixel will do.
FAINT = 0.1
# Keys's cubic, a little sharper than Catmull-Rom to make up for averaging.
SHARPNESS = -0.65


@kernel(fastmath=True)
def add_warped(
    layer: np.ndarray,
    to_stage: np.ndarray,
    flow: np.ndarray,
    weight: np.ndarray,
    to_picture: np.ndarray,
    picture: np.ndarray,
    gain: np.ndarray,
) -> None:
    """Add `picture` at `to_picture` (p + `flow`) times `weight`, for each pixel's stage point p."""
    count = layer.shape[1]
    u, v = np.empty(count, np.float32), np.empty(count, np.float32)
    shares = np.empty(count, np.float32)
    for y in range(len(layer)):
        for x in range(count):
            u[x], v[x] = x, y
        _project(to_stage, u, v)
        _follow(flow, weight, u, v, shares)
        _project(to_picture, u, v)
        _add_samples(layer[y], picture, gain, u, v, shares)


@kernel(fastmath=True)
def _project(matrix: np.ndarray, u: np.ndarray, v: np.ndarray) -> None:
    a, b, c = matrix[0, 0], matrix[0, 1], matrix[0, 2]
    d, e, f = matrix[1, 0], matrix[1, 1], matrix[1, 2]
    g, h, i = matrix[2, 0], matrix[2, 1], matrix[2, 2]
    for x in range(len(u)):
        scale = 1 / max(g * u[x] + h * v[x] + i, 1e-9)
        u[x], v[x] = (a * u[x] + b * v[x] + c) * scale, (d * u[x] + e * v[x] + f) * scale


@kernel(fastmath=True)
def _follow(
    flow: np.ndarray, weight: np.ndarray, u: np.ndarray, v: np.ndarray, shares: np.ndarray
) -> None:
    """Move the points along the flow and read their weights, both bilinearly."""
    zero, one = np.float32(0), np.float32(1)
    last_row, last_column = np.float32(weight.shape[0] - 1.001), np.float32(weight.shape[1] - 1.001)
    for x in range(len(u)):
        across, down = min(max(u[x], zero), last_column), min(max(v[x], zero), last_row)
        top, left = np.uint32(down), np.uint32(across)
        low, right = np.uint32(top + 1), np.uint32(left + 1)
        across, down = across - np.float32(left), down - np.float32(top)
        d = across * down
        a, b, c = one - across - down + d, across - d, down - d
        upper = a * weight[top, left] + b * weight[top, right]
        shares[x] = upper + c * weight[low, left] + d * weight[low, right]
        upper = a * flow[top, left, 0] + b * flow[top, right, 0]
        u[x] += upper + c * flow[low, left, 0] + d * flow[low, right, 0]
        upper = a * flow[top, left, 1] + b * flow[top, right, 1]
        v[x] += upper + c * flow[low, left, 1] + d * flow[low, right, 1]


@kernel(fastmath=True)
def _add_samples(
    row: np.ndarray,
    picture: np.ndarray,
    gain: np.ndarray,
    u: np.ndarray,
    v: np.ndarray,
    shares: np.ndarray,
) -> None:
    height, width = picture.shape[:2]
    values, zero = picture.reshape(-1), np.float32(0)
    for x in range(len(u)):
        share = shares[x]
        if abs(share) < 2e-3:
            continue
        across = min(max(u[x], zero), np.float32(width - 1))
        down = min(max(v[x], zero), np.float32(height - 1))
        i, j = int(down), int(across)
        here = np.uint64(4 * (i * width + j))
        diagonal = np.uint64(4 * (min(i + 1, height - 1) * width + min(j + 1, width - 1)) + 3)
        red, green, blue, alpha = _pixel(values, here)
        if max(alpha, values[diagonal]) >= FAINT:
            columns, rows = _cubic(across - np.float32(j)), _cubic(down - np.float32(i))
            red = green = blue = alpha = zero
            places = max(j - 1, 0), j, min(j + 1, width - 1), min(j + 2, width - 1)
            for step in range(4):
                line = min(max(i + step - 1, 0), height - 1) * width
                for k in range(4):
                    tap = rows[step] * columns[k]
                    r, g, b, a = _pixel(values, np.uint64(4 * (line + places[k])))
                    red, green = red + tap * r, green + tap * g
                    blue, alpha = blue + tap * b, alpha + tap * a
        row[x, 0] += share * gain[0] * red
        row[x, 1] += share * gain[1] * green
        row[x, 2] += share * gain[2] * blue
        row[x, 3] += share * alpha


@kernel(fastmath=True)
def _pixel(values: np.ndarray, at: np.uint64) -> tuple[np.float32, ...]:
    one = np.uint64(1)
    return values[at], values[at + one], values[at + one + one], values[at + one + one + one]


@kernel(fastmath=True)
def _cubic(t: np.float32) -> tuple[np.float32, ...]:
    rest, sharpness = np.float32(1) - t, np.float32(SHARPNESS)
    first, last = sharpness * t * rest * rest, sharpness * rest * t * t
    second = rest * rest * (np.float32(1) + t + t) - last
    return first, second, np.float32(1) - first - second - last, last
