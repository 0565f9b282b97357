"""Each paper's tables: the run behind every row, and the figures that the paper prints."""
