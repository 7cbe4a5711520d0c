"""Hypothesis, set to give the same examples on every run."""

from hypothesis import HealthCheck, settings


def quickly(examples):
    return settings(
        max_examples=examples, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
    )
