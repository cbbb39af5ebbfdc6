"""The image paper: wavelet split, feature mixing and the meta step."""
