"""What to install for an environment: recipes, wheels, conda packages and Dockerfiles."""
