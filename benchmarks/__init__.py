"""Speed and accuracy, measured. Run `python -m benchmarks`."""
