"""Section builders, one module per analysis. `study.layout` assembles their sections into pages."""
