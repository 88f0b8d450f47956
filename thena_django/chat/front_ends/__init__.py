"""A chat in the protocols of front ends that teams already have: AG-UI and the AI SDK's."""
