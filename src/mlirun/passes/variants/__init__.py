"""Faster variants of GPU kernels, which a launch takes when its arguments allow."""
