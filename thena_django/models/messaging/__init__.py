"""Messages on their way in and out, and who sends them."""
