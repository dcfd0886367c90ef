"""A saved policy, scored or drawn as it acts."""
