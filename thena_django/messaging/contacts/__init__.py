"""Which conversation a contact has, and who answers it."""
