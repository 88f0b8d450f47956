"""Prompts that staff draft, publish and roll back."""
