"""What is kept in place of events under --summary, and once a rank file has reached --max-size."""
