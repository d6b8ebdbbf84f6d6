"""Speed and quality measurements. Each module runs as `python -m benchmarks.NAME`."""
