"""News feeds and price sources."""
