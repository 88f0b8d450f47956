"""The pages of runs, approvals and workers, and the playground."""
