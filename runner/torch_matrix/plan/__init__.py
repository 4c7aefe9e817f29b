"""From a matrix file and the hardware at hand to the list of cells. Nothing here runs."""
