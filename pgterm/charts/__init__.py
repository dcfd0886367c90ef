"""Series in, Rich text out."""
