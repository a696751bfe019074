"""Puts the clocks of a job's nodes on one timeline: `sampler` measures while the job runs, `alignment` fits later."""

WARNING_PREFIX = "Clock sampling "  # of what the sampler has to say
