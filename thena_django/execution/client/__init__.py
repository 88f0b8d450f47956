"""What Python callers use: `start`, `run` and `RunHandle`."""
