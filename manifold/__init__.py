"""Low-dimensional coordinates for postures, from the distances between them."""

from manifold.embedding import isomap

__all__ = ["isomap"]
