"""The torch path, on the CPU and on CUDA where there is one, against NumPy and OpenCV."""

import numpy as np
import pytest

from compositing.devices import ON_ARRAYS, operations
from compositing.poisson import poisson_blend
from posture.example import walking_clip
from posture.insert import Style, plan_insertion

torch = pytest.importorskip("torch")
NEEDS_CUDA = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=NEEDS_CUDA)])
def device(request):
    return torch.device(request.param)


OPERATIONS = {
    "weighted": lambda ops, image, plane: ops.weighted(image, plane),
    "as_colour": lambda ops, image, plane: ops.as_colour(plane),
    "transformed": lambda ops, image, plane: ops.transformed(image, np.eye(3, 4, 1) + 0.2),
    "dot": lambda ops, image, plane: ops.dot(image, 1 - image),
    "slightly blurred": lambda ops, image, plane: ops.blurred(image, 0.4),
    "widely blurred": lambda ops, image, plane: ops.blurred(plane, 6),
    "averaged": lambda ops, image, plane: ops.averaged(image, 2),
    "dilated": lambda ops, image, plane: ops.dilated(plane, 2),
    "eroded": lambda ops, image, plane: ops.eroded(plane, 1),
    "cross_sum": lambda ops, image, plane: ops.cross_sum(image),
    "halved": lambda ops, image, plane: ops.halved(image),
    "resized": lambda ops, image, plane: ops.resized(image, (26, 20)),
    "sampled": lambda ops, image, plane: ops.sampled(
        image, ops.put(np.random.default_rng(1).integers(-16, 100, (5, 6, 2)) / 8)
    ),
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_each_operation_agrees(name, device):
    random, results = np.random.default_rng(0), []
    inputs = random.random((13, 10, 3)), random.random((13, 10))
    for ops in (ON_ARRAYS, operations(torch.zeros(1, device=device))):
        results.append(ops.get(OPERATIONS[name](ops, *map(ops.put, inputs))))
    assert results[1] == pytest.approx(results[0], abs=1e-5)


@pytest.mark.parametrize("mixed", [False, True])
def test_poisson_agrees_and_stays_on_the_device(mixed, device):
    source, target = (np.float32(walking_clip(1, (61, 47), seed=seed)[0]) for seed in (1, 2))
    inputs = source, target, np.tri(47, 61, 5, np.float32)
    result = poisson_blend(*(torch.tensor(one, device=device) for one in inputs), mixed=mixed)
    assert result.device.type == device.type
    assert result.cpu().numpy() == pytest.approx(poisson_blend(*inputs, mixed=mixed), abs=0.05)


@pytest.fixture(scope="module")
def insertion():
    """The object passes behind the scene's walker, in a darker and noisier scene."""
    scene = walking_clip(16, (128, 80), seed=3, noise=5) // 4 * 3
    return plan_insertion(walking_clip(16, (128, 80)), scene, at=(30, 62), height=36)


@pytest.mark.parametrize("method", ["matte", "paste", "poisson", "poisson-mixed", "blend"])
def test_whole_insertions_agree(method, insertion, device):
    ours, theirs = (insertion.frames(Style(method, device=on)) for on in ("cpu", device))
    changed = ours != insertion.scene.original.frames
    assert changed.mean() > 0.005
    assert abs(ours.astype(int) - theirs)[changed].mean() < 0.1
