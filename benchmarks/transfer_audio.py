"""Success rates of the audio attacks from Res18T and Res18F on UrbanSound8K's fold 10.

    python -m benchmarks.transfer_audio FOLDER --journal FILE

FOLDER is the data set in its official layout. A run that is interrupted goes on from its journal.
"""

from __future__ import annotations

from benchmarks.transfer import Record, attack_from_arguments, print_rates, rate
from crossband import datasets
from crossband.media import AUDIO


def both_surrogates(records: list[Record]) -> str:
    pairs = [[r["models"][name]["status"] for name in ("res18t", "res18f")] for r in records]
    right = [pair for pair in pairs if "already wrong" not in pair]
    return f"{rate([pair == ['fooled'] * 2 for pair in right])} of {len(right)} clips"


def print_audio_rates(runs: dict[str, list[Record]]) -> None:
    print_rates(runs)
    print("\nRes18T and Res18F fooled at once, % of the clips that both got right\n")
    for method, records in runs.items():
        loud = [record for record in records if record["distortion"]["snr_db"] >= 20]
        quiet = [record for record in records if record["distortion"]["snr_db"] < 20]
        print(f"{method}: {both_surrogates(records)}")
        print(f"  SNR below 20 dB: {both_surrogates(quiet)}; above: {both_surrogates(loud)}")


def main() -> None:
    methods = "time-only,frequency-only,ie,aie"
    runs = attack_from_arguments(__doc__, AUDIO, methods, lambda folder: datasets.read(folder).test)
    print_audio_rates(runs)


if __name__ == "__main__":
    main()
