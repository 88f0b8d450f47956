"""Tool calls that wait for someone to decide: their list, cards and form."""
