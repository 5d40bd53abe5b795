"""Files as takes: finding, grouping, joining and reading them on one timeline."""
