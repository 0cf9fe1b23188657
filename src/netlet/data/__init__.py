"""Read, encode and write the tables and images that models take as input."""
