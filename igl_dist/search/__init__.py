"""The one training loop. docs/architecture.md maps its modules to the six stages of the method."""
