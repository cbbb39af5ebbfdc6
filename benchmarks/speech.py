"""Speech recognisers on the reporting clips of LibriSpeech: words lost in %, against the true text.

`--tables` picks among both-35, one-domain, phrase, both-30, both-40, masking, defences and
waits.
"""

from argparse import Namespace
from statistics import fmean

from aie_core.speech import RATE
from benchmarks import waits
from benchmarks.measure import header, row
from crossband.attacking.speech import SpeechAttack
from crossband.attacking.speech.study import SpeechStudy, clips_of
from crossband.attacking.transcripts import VERSIONS
from crossband.base.numbers import listed
from crossband.media import datasets
from crossband.media.words import error_rate
from crossband.reporting.speech import TITLES, lost_over
from crossband.storage.folder import OutputFolder

PHRASE = "open the front door"
_BOTH = {"surrogates": "whisper_tiny,wav2vec2", "victims": "whisper_base,whisper_small"}
_ONE = {"surrogates": "whisper_tiny", "victims": "wav2vec2", "snr": 30}
_GUARDED = [f"{defence}+wav2vec2" for defence in ("mp3", "opus", "telephone", "room")]
ATTACKS: dict[str, dict[str, object]] = {
    "both-35": {**_BOTH, "snr": 35},
    "one-domain": {**_ONE},
    "phrase": {**_ONE, "victims": "whisper_base,wav2vec2", "target": PHRASE},
    "both-30": {**_BOTH, "snr": 30},
    "both-40": {**_BOTH, "snr": 40},
    "masking": {**_ONE, "masking": 0.5},
    "defences": {**_ONE, "victims": _GUARDED},
}


def _print(title: str, study: SpeechStudy) -> None:
    results, target = study.results[title], study.attacks[title].target
    stoi = fmean(result.distortion["stoi"] or 0 for result in results)
    snr = min(result.distortion["snr_db"] or 0 for result in results)
    gradients = fmean(result.gradients for result in results)
    print(
        f"\n{title}: {len(results)} clips, {snr:.1f} dB, STOI {stoi:.3f}, {gradients:.0f} gradients"
    )
    header("model", *TITLES.values(), *("wrote the phrase", "its words lost") * bool(target))
    for name in results[0].models:
        each = [result.models[name] for result in results]
        cells = [lost_over(each, version).percent() for version in VERSIONS]
        if target:
            cells.append(f"{sum(t.status == 'fooled' for t in each)} of {len(each)}")
            cells.append(f"{100 * fmean(error_rate(target, t.after) for t in each):.0f}")
        row(f"{name} ({each[0].role})", *cells)


def main(arguments: Namespace) -> None:
    data = datasets.read(arguments.data / "librispeech" / "report", transcripts=True)
    clips = list(clips_of(data))[: arguments.limit]
    with OutputFolder(arguments.out / "speech") as folder:
        for title in listed(arguments.tables or [*ATTACKS, "waits"]):
            if title == "waits":
                header("Measure", "Median (range)")
                samples = (clip.read() for clip in clips)
                waits.speech([s.path for s in samples if 3.4 < len(s.levels) / RATE < 4.6])
                continue
            study = SpeechStudy({title: SpeechAttack.of(**ATTACKS[title])}, folder)  # type: ignore[arg-type]
            study.run(clips)
            _print(title, study)
