"""The scene model: shots, camera, background, tracks and posture banks."""
