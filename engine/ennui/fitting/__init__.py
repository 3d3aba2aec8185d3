"""Models fitted to participants' choices."""
