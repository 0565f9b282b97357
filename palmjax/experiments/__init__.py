"""From a config to a trained model, its figures and its report; the papers' tables."""
