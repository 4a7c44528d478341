"""Image operations on plain arrays: registration, plates, segmentation, mattes and flow."""
