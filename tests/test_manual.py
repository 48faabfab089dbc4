"""The manual and the help text match the app."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from typer.main import get_command

from fixpredict.cli.app import app
from tests import cli_reference
from tests.factories import COMMAND

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
COMMANDS = get_command(app).commands


def test_cli_reference_is_up_to_date():
    assert cli_reference.PAGE_PATH.read_text("utf-8") == cli_reference.format_reference(), (
        "run python -m tests.cli_reference"
    )


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_example(cli, command):
    assert f"fixpredict {command} " in cli(command, "--help").out.partition("Examples:")[2]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_documented_options_and_links_exist(page):
    text = page.read_text("utf-8").replace("\\\n", " ")
    code_blocks = "\n".join(text.split("```")[1::2])
    for command, arguments in re.findall(r"^ *fixpredict ([a-z][a-z-]+) ([^|\n]*)", code_blocks, re.MULTILINE):
        valid_options = {name for parameter in COMMANDS[command].params for name in parameter.opts}
        assert {word for word in shlex.split(arguments, comments=True) if word.startswith("--")} <= valid_options
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / link).exists()


def test_shell_completion_lists_model_names():
    environment = {"_FIXPREDICT_COMPLETE": "complete_bash", "COMP_WORDS": "fixpredict train -m ga", "COMP_CWORD": "3"}
    script = Path(COMMAND[0]).with_name("fixpredict")
    completions = subprocess.run([script], env=os.environ | environment, capture_output=True, text=True).stdout
    assert completions.split() == ["gaze", "gaze-fast", "gaze-video"]


@pytest.mark.parametrize("command", COMMANDS)
def test_reference_lists_every_option(command):
    section = cli_reference.format_reference().split(f"## {command}\n")[1].split("\n## ")[0]
    options = [parameter for parameter in COMMANDS[command].params if parameter.param_type_name == "option"]
    assert options and all(f"`{option.opts[0]}`" in section for option in options)
