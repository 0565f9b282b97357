"""File, image and batching utilities."""
