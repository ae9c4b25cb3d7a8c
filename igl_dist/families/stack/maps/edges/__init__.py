"""From views of pictures to a frame of colour and edges."""
