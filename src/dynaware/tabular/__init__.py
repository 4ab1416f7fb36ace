"""Finite MDPs, on NumPy, SciPy and Numba. Nothing here imports JAX."""
