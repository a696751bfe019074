"""Where the tasks of `exchange.py` run: in this process, in its children, or on all the tasks of a launch."""
