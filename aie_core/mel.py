"""The differentiable time-frequency transform F(x) that frequency models see."""

import torch
from torch import Tensor, nn
from torchaudio.functional import melscale_fbanks

from aie_core.framing import frames

SAMPLE_RATE = 22_050
WINDOW = SAMPLE_RATE  # samples in a model's input: one second
N_FFT = 1024
HOP = 256
N_MELS = 64
FRAMES = WINDOW // HOP + 1
FLOOR = 1e-6


class LogMel(nn.Module):
    """Waveforms (B, L) to Mel power in decibels (B, N_MELS, frames).

    The power is re² + im², with no square root, and the floor is inside the logarithm, so the
    gradient is finite on digital silence. No example's floor depends on the rest of its batch.
    """

    window: Tensor
    filters: Tensor

    def __init__(self) -> None:
        super().__init__()
        filters = melscale_fbanks(N_FFT // 2 + 1, 0.0, SAMPLE_RATE / 2, N_MELS, SAMPLE_RATE)
        self.register_buffer("window", torch.hann_window(N_FFT), persistent=False)
        self.register_buffer("filters", filters, persistent=False)

    def forward(self, waveform: Tensor) -> Tensor:
        # FFTs have no half-precision form on most devices, and quiet bands would underflow.
        with torch.autocast(waveform.device.type, enabled=False):
            padded = nn.functional.pad(waveform.float(), (N_FFT // 2, N_FFT // 2), mode="reflect")
            spectrum = torch.fft.rfft(frames(padded, N_FFT, HOP) * self.window)
            power = spectrum.real.square() + spectrum.imag.square()
            return 10 * torch.log10(power @ self.filters + FLOOR).transpose(-1, -2)
