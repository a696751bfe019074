"""hpcprof.Collector: recording from inside a process that was not launched under hpcprof."""
