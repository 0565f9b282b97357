"""The ten handcrafted coding methods."""
