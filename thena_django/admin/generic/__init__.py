"""What the pages share: base classes, actions, filters and formatting."""
