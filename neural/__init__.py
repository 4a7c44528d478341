"""Learned generators on arrays: Lee's insertion network and Xp-GAN, with one training loop.

Every module but `neural.errors` needs torch.
"""
