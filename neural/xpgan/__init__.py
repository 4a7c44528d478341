"""Xp-GAN: video from an opening picture and moving boxes.

Clips are (N, T, C, H, W), with colours from -1 to 1 and masks from 0 to 1. The autoencoders and the
decoder work at the rough size, which is half that of the frames.
"""
