"""What is in a take: its excerpt, its usable channels, the kind of mixture, and the quality of stems."""
