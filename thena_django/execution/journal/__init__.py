"""A claimed run is loaded from the database, and its progress is written back."""
