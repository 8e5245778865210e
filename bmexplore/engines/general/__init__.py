"""The general engine, which reads lists of sites and so runs on any graph."""
