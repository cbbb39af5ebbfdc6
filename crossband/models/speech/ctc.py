"""Networks that write a letter or a blank for each frame, such as wav2vec 2.0."""

import re
from functools import cached_property
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from attack_core.gradient import Model
from attack_core.noise import Noise
from crossband.base.errors import InputError
from crossband.models.hugging_face import standardised
from crossband.models.speech.network import Network, sharing_weights

_FEATURE_DEPTH = 2 / 3


class Ctc(Network):
    def __init__(self, pipeline: Any) -> None:
        super().__init__(pipeline)
        self.has_gradient = self.model.main_input_name == "input_values"
        self.domain = "time" if self.has_gradient else "frequency"

    @cached_property
    def _lower_layers(self) -> Any:
        trunk = sharing_weights(self.quick.base_model)
        if layers := getattr(trunk.encoder, "layers", None):
            trunk.encoder.layers = layers[: max(1, round(_FEATURE_DEPTH * len(layers)))]
        return trunk

    def _input(self, waves: Tensor) -> Tensor:
        return self._in_precision(standardised(self.extractor, waves))

    def features(self, waves: Tensor, noise: Noise | None = None) -> Tensor:
        return self._lower_layers(self._input(waves)).last_hidden_state.float()

    def spelt(self, text: str, samples: int) -> list[int]:
        """In the case of the model's alphabet, and without the punctuation that it lacks."""
        bare = re.sub(r"[^\w']+", " ", text.replace("’", "'")).strip()
        for spelling in (text, text.upper(), text.lower(), bare, bare.upper(), bare.lower()):
            ids = self.tokenizer(spelling, add_special_tokens=False).input_ids
            if self.tokenizer.unk_token_id not in ids:
                break
        else:
            raise InputError("its alphabet lacks some of those signs: write any numbers in words")
        frames = samples // getattr(self.model.config, "inputs_to_logits_ratio", 1) - 1
        if len(ids) + sum(a == b for a, b in pairwise(ids)) >= frames:
            raise InputError("the clip is too short for so many letters")
        return ids

    def surprise(self, clean: Tensor, text: str, exact: bool) -> Model:
        ids, blank = self.spelt(text, clean.shape[1]), self.model.config.pad_token_id
        gap = getattr(self.tokenizer, "word_delimiter_token_id", None)
        spellings = [ids] if gap is None else [ids, [*ids, gap]]  # some end every word with one

        def of(waves: Tensor) -> Tensor:
            # On the CPU, where the loss is the same on every run and every kind of device has it.
            logits = self.quick(self._input(waves)).logits.float().cpu()
            scores, rows = logits.log_softmax(dim=2).transpose(0, 1), len(waves)

            def likelihood(ids: list[int]) -> Tensor:
                frames, letters = (torch.full((rows,), len(each)) for each in (scores, ids))
                wanted = self._tokens(ids, rows).cpu()
                return -F.ctc_loss(scores, wanted, frames, letters, blank, "none")

            return -torch.stack(list(map(likelihood, spellings))).logsumexp(0).to(waves.device)

        return of
