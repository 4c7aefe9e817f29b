"""matrix.yaml and case.yaml as typed models, with errors that give the file and the line."""
