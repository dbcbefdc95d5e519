"""`python train.py CONFIG` is `jaxts train CONFIG`."""

import sys

from jaxts.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
