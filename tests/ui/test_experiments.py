"""The experiments and the lesson, in a browser."""

import re
from pathlib import Path

from playwright.sync_api import expect

from crossband.lab.examples import examples
from crossband.lab.lesson import STEPS
from crossband.media import AUDIO
from tests.browser import PHONE


def test_compare_sweep_and_defend(visit):
    tab = visit("audio")
    tab.choose("Method", "AIE")
    tab.set("Steps T", 3)
    tab.unfold("More settings")
    tab.choose("Victims' defence", "Low-pass")
    tab.attack()
    tab.button("The paper's four ways").click()
    matrix = tab.grid()
    assert list(matrix["Gradients"].values()) == ["0", "3", "3", "6", "18"]
    assert tab.column("Verdict")["lowpass+astf"].startswith(matrix["Low-pass + ASTF"]["AIE"])

    tab.open("Defend")
    tab.button("Attack through it").click()
    defended = tab.grid()
    assert "Attacked through the defence" in defended["Low-pass + ASTF"]

    tab.open("Sweep")
    tab.panel.locator(".explorer").get_by_label("SNR", exact=True).check()
    tab.button("Run the sweep").click()
    assert len(tab.grid()) == 6
    expect(tab.panel.get_by_alt_text("(%) against").first).to_be_visible()

    tab.open("Compare")
    tab.type("Target class", (other := examples(AUDIO)[1]).label)
    tab.panel.get_by_label("On all the examples").check()
    tab.button("The paper's four ways").click()
    expect(tab.panel.get_by_text(f"Left out {other.path.name}")).to_be_visible()


def test_stepping_through_the_blind_test_and_the_bands(visit):
    tab = visit("audio")
    tab.open("Step through")
    tab.says("Press Attack first")
    tab.choose("Method", "AIE")
    tab.attack()
    expect(tab.panel.get_by_role("heading", name="Step 10")).to_be_visible()
    last = tab.panel.locator('.explorer tr[data-model="astf"] [data-column="Adversarial"]')
    assert last.inner_text() == tab.column("Adversarial")["astf"]
    tab.panel.get_by_label("range slider for Moment").press("ArrowLeft")
    expect(tab.panel.get_by_role("heading", name="Step 9")).to_be_visible()

    tab.open("Listen")
    tab.button("Start a blind test").click()
    a, _, x = (tab.panel.locator(".abx audio").nth(index) for index in range(3))
    addresses = set()
    for round_ in range(1, 11):
        tab.says(f"Round {round_} of 10")
        addresses |= {a.get_attribute("src"), x.get_attribute("src")}
        assert x.evaluate("x => x.currentTime") == 0
        x.evaluate("x => { x.currentTime = 0.2 }")
        is_a = tab.content(a) == tab.content(x)
        tab.button("X is A" if is_a == (round_ > 1) else "X is B").dblclick(delay=100)
    tab.says("9 of 10 right. You can tell them apart")
    assert len(addresses) == 11

    tab.button("Try each band alone").click()
    whole = tab.grid()["ASTF"]["The whole change"]
    assert whole.split()[:2] == tab.column("Verdict")["astf"].split()[:2]

    tab.open("Step through")
    tab.pick(examples(AUDIO)[1].title)
    tab.says("Press Attack first")


def test_the_lesson_on_a_phone_gives_the_teachers_answer(visit):
    """Every step's content is tested with `lab`."""
    tab = visit("lesson", **PHONE)
    manual = (Path(__file__).parents[2] / "docs" / "teaching.md").read_text("utf-8")
    for number, step in enumerate(STEPS[:2], 1):
        (answer,) = re.findall(rf"\| {number}\. {step.title} \|.*?\| \*\*(.+?)\*\*", manual)
        part = tab.panel.locator(f"#step-{number}")
        part.get_by_label(answer, exact=True).check()
        tab.button(f"Run step {number}").click()
        expect(part.locator(".message.done strong")).to_have_text(f"{answer}, as you predicted")
    assert tab.fits(375)
