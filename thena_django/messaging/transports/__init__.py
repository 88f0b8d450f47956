"""The services that come built in. Only this package knows their wire formats."""
