"""Test cases: keeping, editing, importing and exporting them."""
