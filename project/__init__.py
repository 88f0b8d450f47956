"""The demo site: a clinic whose receptionist is an agent."""
