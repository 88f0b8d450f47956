"""Documents that staff upload: queued in the database, then read and embedded by a worker."""
