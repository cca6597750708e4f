"""What the states of a hidden Markov model emit. Each family is one file."""
