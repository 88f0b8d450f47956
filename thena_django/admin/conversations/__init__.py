"""The pages of conversations, messages and the inbox."""
