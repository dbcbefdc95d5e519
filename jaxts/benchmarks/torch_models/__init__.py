"""The models in PyTorch, as a good PyTorch user would write them. Parameter names follow the reference cases."""
