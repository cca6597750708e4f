"""The Markov chain of a model: its start and its kinds of transitions."""
