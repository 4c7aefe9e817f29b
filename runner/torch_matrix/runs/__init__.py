"""The steps of a run between its plan and its table: reuse, record and count."""
