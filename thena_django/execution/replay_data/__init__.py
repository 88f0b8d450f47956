"""What runs store, beside their messages, so that they can be replayed."""
