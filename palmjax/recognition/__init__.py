"""From images to templates, distances and gallery decisions."""
