"""Model back ends. Only this package knows a wire format."""
