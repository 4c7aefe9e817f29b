"""Results, and the folder that keeps them."""
