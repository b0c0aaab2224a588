"""Thin scikit-learn adapters: validate, call the engine, return to the user's units."""
