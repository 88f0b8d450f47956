"""Searchable models: the site's own rows, which a worker keeps in a dataset."""
