"""One router a resource. A view reads `request.auth`, a `Caller`, and refuses by raising."""
