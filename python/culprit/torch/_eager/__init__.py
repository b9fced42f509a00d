"""Checks each op that a program runs: on a device against the CPU, and in a narrow type against a wider one."""
