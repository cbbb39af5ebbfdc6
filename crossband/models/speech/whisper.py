"""Whisper: a decoder that writes while it attends to 30 s of log-Mel spectrogram."""

from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from attack_core.gradient import Model
from attack_core.noise import Noise
from crossband.base import progress
from crossband.base.errors import InputError
from crossband.media.audio_files import Wave
from crossband.models.hugging_face import whisper_mel
from crossband.models.speech.network import Network

_DRAFT_TOKENS_PER_SECOND = 8
_GRAIN, _DROPOUT = 0.05, 0.1  # the first in the extractor's unit of 40 dB
_LEAST_SECONDS = 5  # on less, the decoder strays far from what it does on all 30
_SPARE_TOKENS = 6  # for the prompt, a full stop and the end


@dataclass
class _Encoded:
    """What one transcription has worked out about its spectrogram."""

    spectrogram: Tensor | None = None
    output: Any = None
    keys_and_values: dict[nn.Module, list[Tensor]] = field(default_factory=dict)


_encoded: ContextVar[_Encoded] = ContextVar("encoded")


def _encode_once(encoder: Any) -> None:
    """The pipeline encodes a clip to tell its language, and then again to transcribe it."""
    encode = encoder.forward

    def forward(input_features: Tensor, **_: Any) -> Any:
        kept = _encoded.get()
        if kept.spectrogram is None or not kept.spectrogram.equal(input_features):
            kept.spectrogram, kept.keys_and_values = input_features, {}
            kept.output = encode(input_features)
        return type(kept.output)(**kept.output)  # beam search widens it in place

    encoder.forward = forward


def _share_between_beams(attention: Any) -> None:
    """Every beam attends to the same clip, yet each would keep, and at every token copy, its own
    keys and values. Here the beams are queries to one set."""

    def heads(states: Tensor) -> Tensor:
        return states.view(1, -1, attention.num_heads, attention.head_dim).transpose(1, 2)

    def forward(states: Tensor, key_value_states: Tensor, **_: Any) -> tuple[Tensor, None]:
        if attention not in (kept := _encoded.get().keys_and_values):
            projections = attention.k_proj, attention.v_proj
            kept[attention] = [heads(p(key_value_states[:1])).contiguous() for p in projections]
        keys, values = kept[attention]
        mixed = F.scaled_dot_product_attention(heads(attention.q_proj(states)), keys, values)
        return attention.out_proj(mixed.transpose(1, 2).reshape(states.shape)), None

    attention.forward = forward


class Whisper(Network):
    domain = "frequency"

    def _spare_repeats(self, model: Any) -> None:
        _encode_once(model.model.encoder)
        for layer in model.model.decoder.layers:
            _share_between_beams(layer.encoder_attn)
        for part in (*model.model.encoder.layers, model.model.decoder):
            part.register_forward_pre_hook(lambda *_: progress.check())

    def _transcribe(self, wave: Wave, draft: bool) -> str:
        most = int(_DRAFT_TOKENS_PER_SECOND * (1 + len(wave) / self.rate))
        options = {"num_beams": 1, "max_new_tokens": most} if draft else {}
        with _encoded.set(_Encoded()):
            return self._thrifty(wave, **options)["text"]

    def _encode(self, waves: Tensor, samples: int, noise: Noise | None = None) -> Tensor:
        """The encoder on only the first `samples` of its 30 s, at a fraction of the cost.

        With `noise`, the spectrogram is grainy, and some units of each layer are left out.
        """
        encoder = self.quick.model.encoder
        mel = whisper_mel(self.extractor, waves, min(samples, self.extractor.n_samples))
        if noise:
            mel = mel + _GRAIN * noise.normal(mel)
        states = F.gelu(encoder.conv2(F.gelu(encoder.conv1(self._in_precision(mel))))).mT
        states = states + encoder.embed_positions.weight[: states.shape[1]]
        for layer in encoder.layers:
            states = states + layer.self_attn(layer.self_attn_layer_norm(states))[0]
            units = layer.activation_fn(layer.fc1(layer.final_layer_norm(states)))
            if noise:
                kept = noise.uniform(units[:, :1]).abs() > _DROPOUT
                units = units * (kept / (1 - _DROPOUT)).to(units)
            states = states + layer.fc2(units)
        return encoder.layer_norm(states)

    def _decode(self, ids: list[int], states: Tensor) -> Tensor:
        tokens = self._tokens(ids, len(states))
        decoded = self.quick.model.decoder(tokens, encoder_hidden_states=states, use_cache=False)
        return self.quick.proj_out(decoded.last_hidden_state).float()

    def features(self, waves: Tensor, noise: Noise | None = None) -> Tensor:
        return self._encode(waves, waves.shape[1], noise).float()

    @torch.no_grad()
    def _prompt(self, clean: Tensor) -> list[int]:
        """The tokens that a transcript starts with, among them the language of `clean`."""
        config = self.model.generation_config
        start, plain = config.decoder_start_token_id, config.no_timestamps_token_id
        if not (languages := list(getattr(config, "lang_to_id", {}).values())):
            return [start, plain]
        logits = self._decode([start], self._encode(clean, self.extractor.n_samples))
        language = languages[int(logits[0, 0, languages].argmax())]
        return [start, language, config.task_to_id["transcribe"], plain]

    def spelt(self, text: str, samples: int) -> list[int]:
        ids = self.tokenizer.encode(f" {text}", add_special_tokens=False)
        if len(ids) > (most := self.model.config.max_target_positions - _SPARE_TOKENS):
            raise InputError(f"that is {len(ids)} tokens, and it writes at most {most}")
        return ids

    def surprise(self, clean: Tensor, text: str, exact: bool) -> Model:
        prompt = self._prompt(clean)
        written = self.tokenizer.encode(f" {text}", add_special_tokens=False)
        ids = [*prompt, *written, self.tokenizer.eos_token_id]
        ids = ids[: self.model.config.max_target_positions]  # its own babble may fill them all
        # The model chooses the language and the text. The rest of the prompt is put in for it.
        chosen = [*[0] * (len(prompt) > 2), *range(len(prompt) - 1, len(ids) - 1)]
        cut = max(clean.shape[1] + self.rate, _LEAST_SECONDS * self.rate)
        samples = self.extractor.n_samples if exact else cut

        def of(waves: Tensor) -> Tensor:
            logits = self._decode(ids[:-1], self._encode(waves, samples))
            wanted = self._tokens(ids[1:], len(waves))
            return F.cross_entropy(logits.mT, wanted, reduction="none")[:, chosen].sum(dim=1)

        return of
