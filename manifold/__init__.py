"""Low-dimensional coordinates for postures, and the completion of their time series."""

from manifold.embedding import isomap, placed, shortest_path
from manifold.hankel import complete_series

__all__ = ["complete_series", "isomap", "placed", "shortest_path"]
