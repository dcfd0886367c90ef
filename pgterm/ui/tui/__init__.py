"""The Textual screens and widgets that several features use."""
