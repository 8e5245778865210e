"""Study files and benchmarks that ship with bmexplore."""
