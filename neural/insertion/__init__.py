"""Lee, Pfister and Yang, "Inserting Videos into Videos" (2019).

Names follow the paper: u is an object's patch, r a patch of a place, v the result, and m the
blending mask. A is the object's video, and B the scene's. Clips are (N, T, C, H, W), from -1 to 1.
"""
