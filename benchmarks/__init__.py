"""Measurements. Each module runs as `python -m benchmarks.NAME DATA`; see docs/performance.md."""
