"""One class for each family of kernels: its buffers, and what each kernel must do to them."""
