"""Text charts: series in, Rich text out."""
