"""What is sent to a model, and what is read from its answer."""
