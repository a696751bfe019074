"""The chain of work, through hosts, streams and ranks, that set the length of the job."""
