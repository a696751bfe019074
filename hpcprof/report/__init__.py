"""Shows report.json on a terminal and as a page. Nothing here reads a rank file."""
