"""Directing a scene: paths, the methods that follow them, and the page on which they are drawn."""
