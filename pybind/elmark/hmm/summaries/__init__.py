"""What a fitted model says of its data: standard errors, and checks of its fit."""
