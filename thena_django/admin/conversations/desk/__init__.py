"""Working a desk together: assignments, private notes, saved replies and who is in a chat."""
