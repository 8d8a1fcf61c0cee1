"""Side-by-side benchmarks. `make bench` runs them; docs/performance.md has the figures."""
