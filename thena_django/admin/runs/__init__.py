"""The pages of runs and workers, and the playground."""
