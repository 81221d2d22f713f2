"""Runs a program under observation, and compares what two such runs did."""
