"""`python -m jaxts` is the `jaxts` command."""

from jaxts.cli import main

main()
