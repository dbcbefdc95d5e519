"""The definition of each kernel, in plain JAX with automatic differentiation."""
