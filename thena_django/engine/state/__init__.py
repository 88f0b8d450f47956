"""What a running run holds, and its stored form."""
