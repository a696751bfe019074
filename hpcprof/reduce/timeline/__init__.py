"""What the page's timeline draws: a summary of all ranks, and the single events of a few."""
