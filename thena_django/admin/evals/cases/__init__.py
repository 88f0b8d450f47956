"""Test cases: editing, importing and exporting them."""
