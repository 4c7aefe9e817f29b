"""`matrix diff`: whether two environments give different outcomes, and why."""
