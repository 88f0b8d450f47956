"""Responses that stay open: server-sent events, the chat socket and long polls."""
