"""The rating matrix, sparse rows, and the records that models learn from and answer."""
