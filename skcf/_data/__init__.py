"""From a user's table to ids, codes and a rating matrix."""
