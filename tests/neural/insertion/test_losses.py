"""Each equation, on a case worked out by hand.

The discriminators here say "true" with the mean of what they are shown, plus that of the condition.
"""

from math import log

import pytest
import torch

from neural.insertion import losses
from neural.insertion.losses import Game, Pair, Trip

MIDDLE = (14 / 16) ** 2  # the share of a 16x16 patch that m covers


def clip(*frames):
    return torch.tensor(frames).view(1, -1, 1, 1, 1).expand(-1, -1, 3, 16, 16)


def judge(clips, condition=None):
    given = 0 if condition is None else condition.flatten(1).mean(1)
    return (clips.flatten(1).mean(1) + given).logit()


def pair(blend, embedding, made, target):
    return Pair(clip(blend), torch.full((1, 1, 2), embedding), clip(made), clip(target))


FAKES = [pair(0.1, 0.3, 0.2, 0.6), pair(0.2, 0.1, 0.4, 0.5)]
REAL = pair(0.3, 0.2, 0.1, 0.0)


def game(value, loss):
    return Game(torch.tensor(float(value)), torch.tensor(float(loss)))


def numbers(game):
    return pytest.approx((game.value.item(), game.loss.item()), abs=1e-5)


def test_1_fake_pairs():
    found = losses.fake_pair_loss(judge, FAKES, 0.1)
    assert numbers(found) == (0.1 * log(0.7 * 0.7 * 0.7 * 0.4), -0.1 * log(0.3 * 0.6))


def test_2_reconstruction():
    assert losses.reconstruction_loss(FAKES).item() == pytest.approx(0.4 + 0.1)


def test_3_lambda_spares_the_real_pair():
    found = losses.real_pair_loss(judge, FAKES, REAL, 0.1)
    value = 0.1 * log(0.7 * 0.7 * 0.7 * 0.4) + log(0.6)
    assert numbers(found) == (value, -0.1 * log(0.3 * 0.6) - log(0.4))


def test_4_embeddings():
    found = losses.embedding_loss(judge, FAKES, REAL, 0.1)
    value = 0.1 * log(0.3 * 0.1) + log(0.8)
    assert numbers(found) == (value, -0.1 * log(0.7 * 0.9) - log(0.2))


def test_5_images_given_the_embedding():
    found = losses.image_loss(judge, FAKES, REAL, 0.1)
    value = 0.1 * log(0.9 * 0.6 * 0.5 * 0.5) + log(0.7)
    assert numbers(found) == (value, -0.1 * log(0.5 * 0.5) - log(0.3))


def test_6_and_7_reconstruction_is_the_generators_alone():
    image, video, embedding, error = game(1, 10), game(2, 20), game(4, 40), torch.tensor(100.0)
    assert numbers(losses.image_objective(image, embedding, error)) == (5, 150)
    assert numbers(losses.video_objective(image, video, embedding, error)) == (7, 170)


def test_8_clips_given_their_mean_embedding():
    embedding = torch.tensor([[[0.0], [0.2]]])
    fake = Pair(clip(0.0, 0.0), embedding, clip(0.1, 0.3), clip(0.6, 0.8))
    real = Pair(clip(0.0, 0.0), embedding, clip(0.2, 0.4), clip(0.0, 0.0))
    found = losses.video_loss(judge, [fake, fake], real, 0.5)
    assert numbers(found) == (log(0.8 * 0.7 * 0.6), -log(0.3 * 0.4))


def test_9_adversarial():
    found = losses.adversarial_baseline(judge, clip(0.9), clip(0.2))
    assert numbers(found) == (log(0.9 * 0.8), -log(0.2))


def test_10_pixels_within_the_mask():
    found = losses.pixel_baseline(game(1, 2), clip(0.5), clip(0.25), 8)
    assert numbers(found) == (1, 2 + 8 * 0.25 * MIDDLE)


def test_11_features_within_the_mask():
    found = losses.perceptual_baseline(game(1, 2), clip(0.5), clip(0.0), lambda x: [x, 2 * x])
    assert numbers(found) == (1, 2 + (0.25 + 1) * MIDDLE)


def test_12_cycles_and_borders():
    trips = [
        Trip(u=clip(0.5), r=clip(0.0), v=clip(0.25), back=clip(0.4)),
        Trip(u=clip(0.1), r=clip(0.5), v=clip(0.0), back=clip(0.3)),
    ]
    found = losses.cycle_baseline(game(1, 10), game(2, 20), trips, 2)
    assert numbers(found) == (3, 30 + 2 * (0.1 + 0.2 + (0.25 + 0.5) * (1 - MIDDLE)))
