"""Structure selection: how many neurons to keep, and which."""
