"""What the observed entries of a row say about its hidden ones. Nothing here sees a response."""
