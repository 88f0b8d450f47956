"""The wire formats and vendors that `tests.support.model_server` imitates."""
