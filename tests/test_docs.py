"""What the docs and notebooks show is run here."""

import ast
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import nbclient
import nbformat
import pytest
import typer
from conftest import ROOT

from hbdscope import cli

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text())


def test_generated_pages_are_current():
    for page, lines in runpy.run_path(ROOT / "docs/generate.py")["PAGES"].items():
        assert (ROOT / "docs" / page).read_text() == "\n".join([*lines(), ""]), "run docs/generate.py"


def test_links_lead_somewhere_and_every_page_is_listed():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page.name, target)
        assert page.name == "README.md" or f"docs/{page.name}" in PAGES[0].read_text()


def test_every_command_is_shown_with_options_that_it_has():
    commands, shown = typer.main.get_command(cli.app).commands, set()
    for page in PAGES:
        for block in blocks(page, "sh"):
            for name, rest in re.findall(r"\bhbdscope ([a-z][\w-]*)([^#|\n]*)", block):
                options = {option for parameter in commands[name].params for option in parameter.opts}
                assert set(re.findall(r"(?<= )--[\w-]+", rest)) <= options, (page.name, name)
                shown.add(name)
    assert shown == set(commands)


READING = [
    found.replace("--lake demo/lake", "")
    for page in PAGES
    for block in blocks(page, "sh")
    for found in re.findall(r"\bhbdscope ((?:sql|job|check|what-if|report|export|status)\b.*)", block)
    if "--reconcile" not in found  # test_live_slurm.py runs that, and the commands that collect
]


@pytest.mark.parametrize("command", READING)
def test_a_command_that_reads_runs_on_the_demo(demo, lake, command):
    shutil.copytree(demo.path, lake.path, symlinks=True, copy_function=os.link)
    lake.file("#SBATCH -N 2 --gpus-per-node=h100_sxm:8\ntorchrun t.py --tensor-model-parallel-size 8", "train.sbatch")
    lake.file("BlockName=a Nodes=n[01-09]\nBlockName=b Nodes=n[10-18]", "topology.conf")
    run = lake(*shlex.split(command, comments=True), status=None)
    assert run.status in (0, 3) and len(run.out.splitlines()) > 1, run


def test_every_query_in_the_docs_answers(demo):
    queries = {page.name: blocks(page, "sql") for page in PAGES}
    assert len(queries["cookbook.md"]) >= 15
    for page, listed in queries.items():
        for query in listed:
            assert demo.json("sql", query) or page != "cookbook.md", query


def test_other_tools_read_the_lake(demo, monkeypatch):
    page, hours = ROOT / "docs/cookbook.md", demo.value("select sum(gpu_hours) from jobs")
    monkeypatch.chdir(demo.folder)
    for code in blocks(page, "python"):
        exec(code, names := {})
        assert names["hours"] == pytest.approx(hours)
    (command,) = (block for block in blocks(page, "sh") if "duckdb" in block)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    assert float(subprocess.check_output(command, shell=True, text=True).split()[-1]) == round(hours)


def test_sql_from_a_file_or_stdin_into_parquet_and_with_a_slip(demo, lake):
    query = "select count(*) as n from clusters"
    assert demo.json("sql", lake.file(query, "q.sql")) == [{"n": 2}]
    assert demo.process("sql", "--format", "csv", input=query).out == "n\n2\n"
    demo("sql", query, "--output", lake.folder / "n.parquet")
    assert demo.rows(f"from '{lake.folder}/n.parquet'") == [(2,)]
    assert "flagged_jobs" in demo("sql", "from flaged_job", status=1).err
    assert '"gpu_hours"' in demo("sql", "select gpu_hour from jobs", status=1).err


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_runs_and_draws(demo, path, monkeypatch):
    monkeypatch.setenv("HBDSCOPE_LAKE", str(demo.path))
    notebook = nbformat.read(path, 4)
    nbclient.execute(notebook, cwd=path.parent)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert "simulated" in outputs[0]["text"]
    assert any("image/svg+xml" in output.get("data", {}) for output in outputs)


LAYERS = [
    {"errors", "settings_file", "limits", "parallel"},
    {"schemas"},
    {"transforms"},
    {"lake", "sources", "evidence", "reports", "charts", "settings", "simulator"},
    {"pipeline"},
    {"flows"},
    {"cli", "__main__", "__init__"},
]


def test_imports_point_one_way():
    level = {name: number for number, names in enumerate(LAYERS) for name in names}
    for top in (ROOT / "hbdscope").iterdir():
        for path in top.rglob("*.py") if top.is_dir() else [top] * (top.suffix == ".py"):
            for node in ast.walk(ast.parse(path.read_text())):
                if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] == "hbdscope":
                    for name in node.module.split(".")[1:2] or [alias.name for alias in node.names]:
                        assert level[name] <= level[top.stem], f"{path} imports {name}"
