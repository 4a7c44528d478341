"""Silhouettes: how unlike two are, and new ones made from the parts of others."""

from posture.shape.contexts import shape_contexts
from posture.shape.distances import context_distances, shape_distances

__all__ = ["context_distances", "shape_contexts", "shape_distances"]
