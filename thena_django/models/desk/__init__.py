"""What staff keep beside conversations, and are told."""
