"""What can be done with a job: measure, sweep, tune, suggest, trace, or compile it for another GPU."""
