"""The examples in the docs run as they stand, and the links lead somewhere."""

import re
import shlex
from contextlib import redirect_stdout
from pathlib import Path

import pytest

from igl_dist.cli.main import main

DOCS = Path(__file__).parents[1] / "docs"
SHORTER = ["--threads", "1", "--set", "stop.waves=2", "--set", "search.wave=4"]


def blocks(page, language):
    return re.findall(rf"```{language}\n(python -c .*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)


@pytest.mark.parametrize(
    "block", blocks("data.md", "sh"), ids=lambda block: re.search(r"runs/(\w+)", block)[1]
)
def test_an_example_of_the_guide(block, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    maker, *commands = re.split(r"\nigl ", block)
    _, _, program, *redirection = shlex.split(maker)
    with Path(redirection[-1] if redirection else "log").open("w") as file, redirect_stdout(file):
        exec(program, {})
    for arguments in map(shlex.split, commands):
        with pytest.raises(SystemExit) as ended:
            main(arguments + SHORTER * (arguments[0] == "train"))
        output = capsys.readouterr()
        assert (ended.value.code, bool(output.out)) == (0, True), output.err


def test_every_link_in_the_docs_leads_to_a_file():
    links = [
        (page, target)
        for page in [DOCS.parent / "README.md", *DOCS.rglob("*.md")]
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    ]
    assert links and [(page, target) for page, target in links if not (page.parent / target).exists()] == []
