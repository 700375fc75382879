"""Matrix factorization by Gibbs sampling."""
