"""What one run of a cell is, how it is judged, and when it is tried again. Nothing here runs."""
