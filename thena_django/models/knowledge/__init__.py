"""Where memory entries come from, and what they lack."""
