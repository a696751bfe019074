"""`make gpu-check`: records programs whose counts and sizes are known, on a real GPU."""
