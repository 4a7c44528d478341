"""Posture sequence estimation: the likeliest route across a gap (Ling et al., section II-C).

::

    steps = observed_steps(frames)
    router = Router(trajectory_graph(isomap(distances, steps), steps))
    route = router.route(11, start=last_before, end=first_after)
"""

from graph.routing import Route, Router
from graph.trajectory import Limits, motion_limits, observed_steps, trajectory_graph

__all__ = ["Limits", "Route", "Router", "motion_limits", "observed_steps", "trajectory_graph"]
