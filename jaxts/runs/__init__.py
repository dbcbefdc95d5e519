"""From a configuration to a finished run: validation, execution, the run directory, saved models and export."""
