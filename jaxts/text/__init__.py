"""Language models, the prompts that describe a series to them, and the cache of their embeddings."""
