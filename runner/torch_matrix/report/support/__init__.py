"""What a project supports, for its README: a grid, as a picture, a badge or a Markdown block."""
