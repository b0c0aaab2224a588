"""Tables and arrays in; model files and result tables out."""
