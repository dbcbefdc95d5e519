"""Data larger than memory: tables written as a TFDS data set of row blocks, and windows streamed from it."""
