"""From features and layers to the tables of a move."""
