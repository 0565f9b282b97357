"""The shipped model: a short code for search and a local code for alignment."""
