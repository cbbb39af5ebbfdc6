"""What an attack did to one recogniser's transcript, and the sum of that over many clips."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import sumprod
from typing import Literal

from crossband.attacking.verdicts import Role, Status
from crossband.media.words import error_rate, words

type Version = Literal["before", "after", "noise"]
VERSIONS: tuple[Version, ...] = ("before", "after", "noise")
SPOILT = 0.5
"""The word error rate from which a transcript counts as wrong."""


def _status(reference: str, before: str, after: str, target: str | None) -> Status:
    if target is not None and words(after) == words(target):
        return "already the target" if words(before) == words(target) else "fooled"
    if target is None and error_rate(reference, before) >= SPOILT:
        return "already wrong"
    if error_rate(reference, after) < SPOILT or words(after) == words(before):
        return "held"
    return "fooled" if target is None else "led elsewhere"


@dataclass(frozen=True)
class Transcripts:
    """What one model wrote for the clean file, the adversarial file and the noise control.

    Each word error rate is against `reference`: the true text, or else the model's own `before`.
    """

    role: Role
    before: str
    after: str
    noise: str
    status: Status
    noise_status: Status
    reference: str
    before_wer: float
    after_wer: float
    noise_wer: float

    @classmethod
    def of(
        cls, role: Role, before: str, after: str, noise: str, text: str | None, target: str | None
    ) -> Transcripts:
        reference = before if text is None else text
        status, noise_status = (_status(reference, before, x, target) for x in (after, noise))
        if target is None and not words(reference):  # it had no word to lose
            status = noise_status = "already wrong"
        rates = (error_rate(reference, heard) for heard in (before, after, noise))
        return cls(role, before, after, noise, status, noise_status, reference, *rates)

    def against(self, reference: str, target: str | None) -> Transcripts:
        return self.of(self.role, self.before, self.after, self.noise, reference, target)

    @property
    def words(self) -> int:
        return len(words(self.reference))

    def text(self, version: Version) -> str:
        return getattr(self, version)

    def wer(self, version: Version) -> float:
        return getattr(self, f"{version}_wer")


@dataclass(frozen=True)
class WordTally:
    """The shares of all the `words` that were lost, and the clips on which the aim was met."""

    role: Role
    words: int
    before_wer: float
    after_wer: float
    noise_wer: float
    fooled: int
    fooled_by_noise: int

    @classmethod
    def of(cls, transcripts: Iterable[Transcripts]) -> WordTally:
        each = list(transcripts)
        total = sum(counts := [t.words for t in each])
        before, after, noise = (
            sumprod(counts, [t.wer(version) for t in each]) / max(total, 1) for version in VERSIONS
        )
        fooled = sum(t.status == "fooled" for t in each)
        by_noise = sum(t.noise_status == "fooled" for t in each)
        return cls(each[0].role, total, before, after, noise, fooled, by_noise)
