"""Speed and memory benchmarks. `docs/benchmarks.md` gives the commands and the method."""
