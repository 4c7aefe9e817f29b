"""What the cache holds, who uses it, and what goes when room is needed."""
