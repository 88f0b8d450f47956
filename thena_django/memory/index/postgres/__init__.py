"""The back end that searches inside PostgreSQL, with full text and pgvector."""
