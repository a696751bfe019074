"""The recorder: the process beside each rank that drains its rings and writes its rank file."""
