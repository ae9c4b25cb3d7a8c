"""The grid of ranks and the transports between them."""
