"""`hpcprof doctor`: what can be recorded on this node."""
