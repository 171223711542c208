"""Timings, as ratios taken in one run. Start each as `python -m benchmarks.NAME --help`."""
