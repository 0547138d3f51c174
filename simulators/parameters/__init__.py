"""The physical parameters: their kinds, their place in a vector, and their file."""
