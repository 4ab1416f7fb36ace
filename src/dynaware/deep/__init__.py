"""The Dyna loop with neural networks. Only `config` and `presets` load without JAX."""
