"""One run, done again from its recording."""
