"""Paddle layers that are fast on a CPU, their kernels, and the optimisers."""
