"""The HTTP API and the chat socket. `urls` puts them together; `routes` has a file a resource."""
