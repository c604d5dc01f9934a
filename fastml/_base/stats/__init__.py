"""Moments, Gaussians and inference."""
