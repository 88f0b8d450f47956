"""An app with the kinds of model that a site makes searchable."""
