"""Crossband's benchmarks. Run them from a checkout, on an idle machine.

    python -m benchmarks --data FOLDER --out DIR [PART ...]

FOLDER holds `urbansound8k`, `imagenet-compatible` and `librispeech`. The studies resume from DIR.
"""

import argparse
from importlib import import_module
from pathlib import Path

import torch

from attack_core.device import best_device, has_fast_bfloat16

PARTS = (
    "peers",
    "parity",
    "sooner",
    "whole_files",
    "waits",
    "load",
    "audits",
    "audio",
    "images",
    "targets",
    "aie_readings",
    "stems",
    "speech",
)

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; default: all")
parser.add_argument("--data", type=Path, required=True)
parser.add_argument("--out", type=Path, required=True)
parser.add_argument("--limit", type=int, help="examples in a study; default: the whole split")
parser.add_argument("--tables", help="which tables of a study; default: all")
parser.add_argument("--surrogate", default="inception_v3", help="for the image study")
parser.add_argument("--sounds", default="urbansound8k", help="FOLDER's dataset for the audio study")
arguments = parser.parse_args()

device = best_device()
name = torch.cuda.get_device_name(device) if device.type == "cuda" else device
precision = "bfloat16" if has_fast_bfloat16(device) else "float32"
print(f"{name}, {torch.get_num_threads()} threads, {precision}, torch {torch.__version__}")
for part in arguments.parts or PARTS:
    module = import_module(f"benchmarks.{part}")
    print(f"\n## {part}\n\n{module.__doc__}\n", flush=True)
    module.main(arguments)
