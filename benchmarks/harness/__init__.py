"""What the scenarios share: servers, child processes, checks and reports."""
