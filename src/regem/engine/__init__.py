"""What all the models share: the EM loop, and the choices that are made around it."""
