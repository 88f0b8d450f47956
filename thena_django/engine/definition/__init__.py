"""What an author writes: agents, tools, workflows and middleware."""
