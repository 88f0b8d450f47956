"""General helpers: JSON, secrets, types, tasks, and scanning and cutting text."""
