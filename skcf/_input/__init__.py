"""From a user's table to its columns, ids, times and targets."""
