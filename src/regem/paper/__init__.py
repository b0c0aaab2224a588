"""The algorithms, theory and experiments of Yi and Caramanis (NeurIPS 2015), with nothing added."""
