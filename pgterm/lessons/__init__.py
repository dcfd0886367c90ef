"""Lessons, as TOML files of text and questions. docs/lessons.md says how to write one."""
