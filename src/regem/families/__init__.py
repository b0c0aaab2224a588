"""The distributions that a response can have within a component."""
