"""Responses that stay open: server-sent events and long polls."""
