"""The badges in the admin's header, and the list of notices."""
