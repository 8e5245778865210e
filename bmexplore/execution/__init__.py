"""Jobs, and the local or Dask workers that run them."""
