"""The records that the other packages hand to each other."""
