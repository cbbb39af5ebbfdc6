"""An installed copy carries everything that it needs."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
PIP = [sys.executable, "-m", "pip", "--quiet"]
BOTH_ATTACKS = """
import pathlib, sys, crossband, crossband.ui
from crossband.cli import main
from crossband.paths import ASSETS
from crossband.ui import Limits, Offer, Server

for package in ("crossband", "aie_core", "meta_core", "attack_core"):
    assert sys.modules[package].__file__.startswith(sys.argv[1]), package
assert str(ASSETS).startswith(sys.argv[1])
crossband.ui.build(Server(Offer.load([], []), pathlib.Path(), Limits()))
clip, image = ASSETS / "examples/audio/dog_bark.mp3", ASSETS / "examples/images/coffee.jpg"
assert main(["attack", str(clip), "--out", "audio"]) == 0
quick = "--surrogates resnet18 --victims none --steps 3 --inner-steps 2".split()
assert main(["attack", str(image), "--out", "image", *quick]) == 0
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def install(requirement, folder):
    """Returns the options that run a program in `folder` on that copy."""
    run(*PIP, "install", "--no-deps", "--no-compile", "--target", folder / "site", requirement)
    return {"cwd": folder, "env": {**os.environ, "PYTHONPATH": str(folder / "site")}}


def test_both_attacks_run_from_a_wheel_outside_the_checkout(tmp_path, fetch):
    fetch("resnet18")
    run(*PIP, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
    options = install(*tmp_path.glob("*.whl"), tmp_path)
    run(sys.executable, "-c", BOTH_ATTACKS, tmp_path / "site", **options)
    assert (tmp_path / "audio" / "dog_bark.wav").exists()
    assert (tmp_path / "image" / "coffee.png").exists()


def test_the_command_attacks_after_an_install_from_git(tmp_path, require):
    require((ROOT / ".git").exists(), "this is not a git checkout")
    options = install(f"git+{ROOT.as_uri()}", tmp_path)
    clip = "site/crossband/assets/examples/audio/dog_bark.mp3"
    run(tmp_path / "site" / "bin" / "crossband", "attack", clip, "--out", "audio", **options)
    assert (tmp_path / "audio" / "dog_bark.wav").exists()
