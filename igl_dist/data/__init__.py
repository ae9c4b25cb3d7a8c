"""From a user's files or arrays to the samples that training reads. `preparation` is the way in."""
