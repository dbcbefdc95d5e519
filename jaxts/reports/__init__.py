"""Tables, plots and reports, built only from the files of a run."""
