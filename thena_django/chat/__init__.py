"""The web chat: a public door to a workflow, and the widget that goes through it."""
