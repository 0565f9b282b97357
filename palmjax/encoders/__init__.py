"""Encoders, distances, model families, model files and calibration."""
