"""What `hpcprof.open` returns."""
