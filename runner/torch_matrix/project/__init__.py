"""The user's files: what a project holds, and which of it is copied into a container."""
