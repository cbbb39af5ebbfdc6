"""Crossband's own attack against the others.

Tables: lead, faint (ours at 4/255, against MetaSSA at 16/255), methods, variants, ten, strongest,
ablation (with 10 gradients) and ablation40.
"""

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import torch
import torchattack

from attack_core.ascent import Step
from benchmarks import transfer
from crossband.attacking.settings import batch_size
from crossband.attacking.study import Trial
from crossband.media import IMAGE
from crossband.methods import METHODS, Job
from crossband.models import MODELS
from crossband.reproduction.image_paper import Block, admix_pool, open_study
from crossband.reproduction.selection import Selection
from crossband.storage.folder import OutputFolder

VICTIMS = ("inception_v3", "inception_v4", "inception_resnet_v2", "resnet50", "vit_b16")
OTHERS = ["fgsm", "ifgsm", "mi", "ni", "di", "ti", "si", "sini", "emi", "vmi", "admix", "gra"]
OTHERS += ["s2i", "afm", "lf-afm", "metassa"]
VARIANTS = [name for name, each in METHODS.items() if each.media == (IMAGE,) and name not in OTHERS]


def _peer(build: Any, surrogate: str, gradients: int, copies: int) -> Trial:
    """`copies` of each image go through the model at once."""

    def recipe(job: Job) -> Iterator[Step]:
        ball, each = job.problem.budget, []
        attack = build(job.models()[0].model, device=ball.centre.device, eps=ball.epsilon)
        torch.manual_seed(0)
        size = max(1, batch_size(job.format, ball.centre.device) // copies)
        labels = torch.tensor(job.labels, device=ball.centre.device)
        for x, y in zip(ball.centre.split(size), labels.split(size), strict=True):
            each.append(attack(x, y).detach())
            job.problem.meter.spend(gradients * len(x))
        yield Step(z := torch.cat(each), z, {})

    return Trial("mi", (surrogate,), (), build.__name__, replace(METHODS["mi"], recipe=recipe))


def main(arguments: Namespace) -> None:
    data, source = arguments.data / "imagenet-compatible", arguments.surrogate
    victims = [name for name in VICTIMS if name != source]
    columns = {"Victims": victims, **{MODELS[name].title: [name] for name in victims}}
    columns["JPEG + Inception-v4"] = ["jpeg+inception_v4"]
    columns["Victims and JPEG"] = [*victims, "jpeg+inception_v4"]
    trial = Block((source,), admix_pool(data)).trial
    own, metassa = trial("crossband"), {"MetaSSA": trial("metassa")}

    series = partial(transfer.field, own, (5, 10, 20, 40))
    peers = {
        "BSR": _peer(torchattack.BSR, source, 200, 20),
        "DeCoWA": _peer(torchattack.DeCoWA, source, 400, 2),
    }
    tables = [
        transfer.contest("lead", own, metassa, columns),
        transfer.contest("faint", own.at(gradients=100, epsilon=4 / 255), metassa, columns),
        transfer.against_cost("methods", series(map(trial, OTHERS)), columns),
        transfer.against_cost("variants", series(map(trial, ["metassa", *VARIANTS])), columns),
        transfer.contest(
            "ten", own.at(gradients=10), {"MI": trial("mi"), "DI": trial("di")}, columns
        ),
        transfer.contest("strongest", own.at(gradients=200), metassa | peers, columns),
        transfer.ablation("ablation", IMAGE, own.at(gradients=10), columns),
        transfer.ablation("ablation40", IMAGE, own, columns),
    ]
    tables = [replace(table, name=f"{table.name}-{source}") for table in tables]
    with OutputFolder(arguments.out / "metassa") as out:
        study, about = open_study(data, out, Selection(limit=arguments.limit))
        study.warm_up(own.at(gradients=4))
        transfer.run(study, about, out, tables, arguments)
