"""The questions that the datasets could not answer."""
