"""Executes a workflow. Start reading at `run`."""
