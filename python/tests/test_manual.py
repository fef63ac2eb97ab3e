"""Follows the guides word for word. UPDATE_DOCS=1 also renews their pictures."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import COMMAND

ROOT = Path(__file__).parents[2]
GUIDES = sorted(ROOT.glob("docs/guides/*.md"))
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *GUIDES]


def follow(page, folder, languages):
    """Runs a page's blocks in their order, with those of Python in one interpreter."""
    blocks = re.findall(
        rf"^```({languages})\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL
    )
    shell = "__import__('subprocess').run(['sh', '-ec', {!r}], check=True)\n"
    program = "".join(code if kind == "python" else shell.format(code) for kind, code in blocks)
    path = os.pathsep.join([str(COMMAND.parent), os.environ["PATH"]])
    done = subprocess.run(
        [sys.executable, "-W", "error::UserWarning", "-c", program],
        cwd=folder,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
        check=False,
    )
    assert blocks and done.returncode == 0 and "warning:" not in done.stderr, done.stderr


@pytest.mark.parametrize("guide", GUIDES, ids=lambda guide: guide.stem)
def test_a_guide_runs_without_a_warning_and_makes_its_picture(guide, tmp_path):
    follow(guide, tmp_path, "sh|python")
    shown, made = re.search(r'!\[.*\]\((\S+) "(.*)"\)', guide.read_text()).groups()
    assert (tmp_path / made).is_file()
    if os.environ.get("UPDATE_DOCS"):
        shutil.copy(tmp_path / made, guide.with_name(shown))


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/looking.md"])
def test_the_references_examples_run(page, tmp_path):
    phantom = ["phantom", "-o", "scan.nxs", "--size", "128", "--rows", "16"]
    subprocess.run([COMMAND, *phantom], check=True, cwd=tmp_path)
    follow(ROOT / page, tmp_path, "python")


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in PAGES:
        for name, anchor in re.findall(r"\]\((?!https:)([^)#\s]*)#?([^)\s]*)", page.read_text()):
            target = page.parent / name if name else page
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else []
            anchors = [re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings]
            if not target.exists() or anchor and anchor not in anchors:
                broken.append(f"{page.name}: {name}#{anchor}")
    assert not broken
