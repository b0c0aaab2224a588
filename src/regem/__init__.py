"""Find hidden groups in wide data by regularized EM (Yi and Caramanis, NeurIPS 2015)."""
