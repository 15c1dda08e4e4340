"""Runs the manual's Python blocks and its ```sh test blocks, in order, on the files in data/."""

import re
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BUILDS_ON = dict.fromkeys(["predictions.md", "changes.md"], ROOT / "docs/own-data.md")


def examples(page):
    return re.findall(r"```(sh test|python)\n(.*?)```", page.read_text(), re.S) if page else []


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, cli):
    Path("data").symlink_to(ROOT / "data")
    names = {}
    for language, code in examples(BUILDS_ON.get(page.name)) + examples(page):
        if language == "python":
            exec(code, names)
            continue
        for line in code.replace("\\\n", "").splitlines():
            run = cli(*shlex.split(line, comments=True)[1:])
            assert run.status == 0, (line, run.err)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md", ROOT / "data/README.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([^)#:]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings], anchor
