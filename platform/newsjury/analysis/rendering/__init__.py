"""Renders the results, voter and story pages, and stores what they need with a training."""
