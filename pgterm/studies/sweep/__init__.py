"""Many runs: which ones, and who trains them."""
