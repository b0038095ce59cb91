"""Estimates of label shares on the site: the random sample, its labelling, and the stored results."""
