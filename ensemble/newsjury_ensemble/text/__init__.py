"""Text preprocessing and feature extraction. This module imports nothing, so that start-up stays fast."""
