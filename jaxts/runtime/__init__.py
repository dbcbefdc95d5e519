"""The machine and the process: devices, other processes, files, locks and caches."""
