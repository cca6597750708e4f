# The extreme learning machine.
