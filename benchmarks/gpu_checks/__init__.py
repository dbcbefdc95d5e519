"""The checks that need a GPU. Each stage yields records, which `__main__` writes to a JSON file."""
