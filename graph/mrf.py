"""The Markov random field over a gap's frames (Ling et al., eq. 6-9)."""

from collections.abc import Iterable, Sequence

import numpy as np


def max_product(
    self_costs: Sequence[np.ndarray],
    step_costs: Sequence[np.ndarray],
    turn_costs: Iterable[np.ndarray],
) -> tuple[list[int], float]:
    """The likeliest candidate for each of T frames, by belief propagation, and the total cost.

    Costs are negative log probabilities, so products become sums and maxima minima. A turn spans
    three frames, so messages are about ordered pairs of candidates, which makes them exact.

    Parameters
    ----------
    self_costs : T arrays (A,), over the candidates of a frame.
    step_costs : T - 1 arrays (A, B), over those of two consecutive frames.
    turn_costs : T - 2 arrays (A, B, C), over those of three. Read one at a time.
    """
    if len(self_costs) == 1:
        return [int(self_costs[0].argmin())], float(self_costs[0].min())
    belief = self_costs[0][:, None] + step_costs[0] + self_costs[1]
    senders = []
    for own, step, turn in zip(self_costs[2:], step_costs[1:], turn_costs, strict=True):
        offers = belief[:, :, None] + turn
        senders.append(offers.argmin(axis=0))
        belief = offers.min(axis=0) + step + own  # eq. 7 and 9
    backwards = list(np.unravel_index(belief.argmin(), belief.shape))[::-1]  # eq. 6
    for sender in reversed(senders):
        backwards.append(sender[backwards[-1], backwards[-2]])
    return [int(choice) for choice in reversed(backwards)], float(belief.min())


def greedy(
    self_costs: Sequence[np.ndarray],
    step_costs: Sequence[np.ndarray],
    turn_costs: Iterable[np.ndarray],
) -> tuple[list[int], float]:
    """As `max_product` without the messages: what the MRF is measured against.

    Frame by frame, it takes the likeliest candidate from which the last frame can be reached.
    """
    turns = list(turn_costs)
    if not turns:
        return max_product(self_costs, step_costs, turns)
    moves = [step + own for step, own in zip(step_costs, self_costs[1:])]
    for time in reversed(range(len(turns))):
        leads_on = np.isfinite(turns[time] + moves[time + 1]).any(axis=2)
        moves[time] = np.where(leads_on, moves[time], np.inf)
    opening = self_costs[0][:, None] + moves[0]
    path, cost = list(np.unravel_index(opening.argmin(), opening.shape)), opening.min()
    for turn, move in zip(turns, moves[1:]):
        offers = turn[path[-2], path[-1]] + move[path[-1]]
        path.append(offers.argmin())
        cost += offers.min()
    return [int(choice) for choice in path], float(cost)
