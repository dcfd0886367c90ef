"""A user's own code: finding it, telling its versions apart, and the state that it holds."""
