"""The classes that users hold. They turn their attributes into the parts of a model."""
