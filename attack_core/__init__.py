"""The ascent loop and its parts. Everything here works on tensors of any signal."""
