"""The paper's equations 7 to 11, and WGAN-GP."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import l1_loss, pad

EPSILON = 1.0  # a pixel
PENALTY = 10.0  # Gulrajani et al.'s


def decoder_loss(made: Tensor, video: Tensor) -> Tensor:
    """Equation 7."""
    return l1_loss(made, video)


def balance_weights(motion: Tensor, made: Tensor) -> tuple[Tensor, Tensor]:
    """Equation 8: each clip's W and W_fg. In print, W_fg lacks a minus and an argument."""
    true, found = motion > 0.5, made > 0.5
    count = (true.float() + found).sum((1, 2, 3, 4), keepdim=True)
    twice = 2 * motion[0].numel()
    background, foreground = (count + EPSILON) / twice, (twice - count) / twice
    return torch.where(true | found, foreground, background), foreground


def change_weights(motion: Tensor, foreground: Tensor) -> Tensor:
    """Equation 9: W_diff, with λ = 2 W_fg."""
    changed = (motion[:, :-1] > 0.5) ^ (motion[:, 1:] > 0.5)
    return pad(changed * 2 * foreground, (0, 0, 0, 0, 0, 0, 1, 0))


def motion_weighted_loss(motion: Tensor, made: Tensor) -> Tensor:
    """Equation 10, with W where the print has W_bg."""
    weights, foreground = balance_weights(motion, made)
    return ((motion - made).abs() * (weights + change_weights(motion, foreground))).mean()


def content_weighted_loss(frame: Tensor, made: Tensor, mask: Tensor) -> Tensor:
    """Equation 11."""
    return ((made - frame).abs() * mask).mean()


def divergence(mean: Tensor, log_variance: Tensor) -> Tensor:
    """The mean KL divergence of the latents from a standard normal."""
    return (mean.square() + log_variance.exp() - log_variance - 1).mean() / 2


def gradient_penalty(critic: Callable[[Tensor], Tensor], true: Tensor, made: Tensor) -> Tensor:
    """How far the critic's slope is from 1, at a random point between each pair of clips."""
    share = torch.rand(len(true), 1, 1, 1, 1, device=true.device)
    between = torch.lerp(true, made.detach().float(), share).requires_grad_()
    (slope,) = torch.autograd.grad(critic(between).sum(), between, create_graph=True)
    return PENALTY * (slope.flatten(1).norm(dim=1) - 1).square().mean()
