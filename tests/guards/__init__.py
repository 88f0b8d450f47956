"""Shows that each guard behind the guarantees has a test that fails without it."""
