"""Sweeps over settings and seeds: trials, executors, their summary and the study."""
