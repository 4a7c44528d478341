"""Xp-GAN's equations and inputs, on cases worked out by hand."""

import numpy as np
import pytest
import torch
from torch.nn.functional import conv3d, pad

from neural.xpgan import losses
from neural.xpgan.networks import _Volume
from neural.xpgan.references import Sprite, carried, foreground_mask, motion_reference, widened


def video(*frames):
    return torch.tensor(frames).view(1, len(frames), 1, 1, -1)


# A dot that moves one pixel; the reconstruction leaves it where it was, and adds another.
MOTION = video([1.0, 0, 0, 0], [0, 1, 0, 0])
MADE = video([0.9, 0, 0, 0], [0.8, 0.2, 0.1, 0.6])
FOREGROUND, BACKGROUND = (16 - 2 - 3) / 16, (2 + 3 + 1) / 16


def test_7_decoder():
    assert losses.decoder_loss(MADE, MOTION).item() == pytest.approx(2.4 / 8)


def test_8_balance():
    weights, foreground = losses.balance_weights(MOTION, MADE)
    f, b = FOREGROUND, BACKGROUND
    assert weights.flatten().tolist() == [f, b, b, b, f, f, b, f]
    assert foreground.item() == f


def test_9_change():
    weights = losses.change_weights(MOTION, torch.tensor(0.75))
    assert weights.flatten().tolist() == [0, 0, 0, 0, 1.5, 1.5, 0, 0]


def test_10_motion():
    total = FOREGROUND * (0.1 + 3 * 0.8 + 3 * 0.8 + 0.6) + BACKGROUND * 0.1
    assert losses.motion_weighted_loss(MOTION, MADE).item() == pytest.approx(total / 8)


def test_11_content_ignores_the_background():
    assert losses.content_weighted_loss(MOTION, MADE, MOTION).item() == pytest.approx(0.9 / 8)


def test_divergence_agrees_with_torch():
    mean, log_variance = torch.tensor([0.5, -1.0]), torch.tensor([0.3, -2.0])
    normal = torch.distributions.Normal
    true = torch.distributions.kl_divergence(normal(mean, (log_variance / 2).exp()), normal(0, 1))
    assert losses.divergence(mean, log_variance).item() == pytest.approx(true.mean().item())


def test_gradient_penalty_of_a_linear_critic():
    slope = video([3.0, 0, 0, 0], [0, 4, 0, 0])
    penalty = losses.gradient_penalty(lambda clips: (clips * slope).flatten(1).sum(1), MOTION, MADE)
    assert penalty.item() == pytest.approx(10 * (5 - 1) ** 2)


def test_motion_reference_covers_the_boxes_to_a_fraction_of_a_pixel():
    boxes = [{1: np.array([0.5, -3, 2, 1]), 2: np.array([9, 0, 12, 1])}, {}]
    drawn = motion_reference(boxes, (3, 2))
    assert drawn[:, 0].tolist() == [[[0.5, 1, 0], [0, 0, 0]], [[0, 0, 0], [0, 0, 0]]]


def test_masks_are_widened_around_what_differs():
    frame = torch.full((1, 3, 15, 15), 0.1)
    frame[0, 2, 5:10, 5:10] = 0.5
    mask = foreground_mask(frame, torch.zeros_like(frame))
    wide = widened(mask, 5)[0, 0]
    assert mask.sum() == 25 and (wide[5:10, 5:10] == 1).all()
    assert wide[7, 4] > wide[7, 3] > wide[7, 2] == 0


def test_sprites_move_with_their_boxes_and_the_lower_is_in_front():
    sprites = {
        id: Sprite(np.full((2, 2, 4), (id, 0, 0, 1), np.float32), np.array([0, 0, 2, 2]))
        for id in (1, 2)
    }
    drawn = carried(sprites, [{1: np.array([1, 1, 3, 3]), 2: np.array([2, 0, 4, 2])}], (4, 3))
    assert drawn[0, 0].tolist() == [[0, 0, 2, 2], [0, 1, 1, 2], [0, 1, 1, 0]]


def test_volume_is_a_3d_convolution():
    torch.manual_seed(0)
    layer, clips = _Volume(2, 5, halve=True), torch.randn(2, 4, 2, 8, 8)
    weight = layer.convolution.weight.unflatten(1, (3, 2)).transpose(1, 2)
    padded = pad(clips.transpose(1, 2), (0, 0, 0, 0, 1, 1), "replicate")
    true = conv3d(padded, weight, layer.convolution.bias, (1, 2, 2), (0, 1, 1))
    torch.testing.assert_close(layer(clips), true.transpose(1, 2))
