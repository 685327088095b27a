"""Published encoders as files: their names, where they come from, and their tensors."""
