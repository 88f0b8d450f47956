"""What staff do through the admin or the API, and the one log of it."""
