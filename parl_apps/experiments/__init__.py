"""Many runs, each an ordinary one: the seeds of one job, or a sweep."""
