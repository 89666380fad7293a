"""Training jobs: one recorded run, the scheduler, and data retention between runs."""
