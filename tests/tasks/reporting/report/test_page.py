"""The figures stage and the report, on real results."""

import html
import io
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from PIL import Image

from srcg.core.errors import UserError
from srcg.core.files import read_json, write_json
from srcg.core.git import run_git
from srcg.tasks.reporting.figures.catalogue import SavedModel
from srcg.tasks.reporting.figures.series import build_arm_series
from srcg.tasks.reporting.report.animation import MAX_FRAMES, MAX_PIXELS, render_sprite_sheet
from srcg.tasks.reporting.report.provenance import describe_project_commit
from srcg.tasks.reporting.results import FIGURES, SOURCES, read_runs
from srcg.tasks.stages import figures, report
from srcg.tasks.sweeps.study import SUMMARY, read_summary

KINDS = {
    "study": "trends phases recovery controls",
    "srcg-stable": "trends evolution",
    "srcg-bare": "trends evolution wiring",
    "srcg-rewiring": "trends recovery evolution wiring",
    "tables-mix": "trends evolution graph",
    "refnet-small": "learning confusion predicted",
    "thoughts-logs": "learning confusion",
}


def render_report():
    report.run()
    return report.REPORT.read_text(encoding="utf-8")


def extract_text(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


def edit_yaml(path, change):
    values = yaml.safe_load(Path(path).read_text())
    change(values)
    Path(path).write_text(yaml.safe_dump(values, sort_keys=False))


def test_each_figure_is_written_in_each_format_and_shown_once_with_its_source(results):
    names = sorted(f"{owner}-{kind}" for owner, kinds in KINDS.items() for kind in kinds.split())
    for kind in ("png", "pdf", "csv"):
        assert sorted(path.stem for path in FIGURES.glob(f"*.{kind}")) == names
    write_json(SUMMARY, read_json(SUMMARY) | {"commit": "abc1234-dirty"})
    shown = re.findall(r'<figure id="(.*?)">.*?<figcaption>(.*?)</figcaption>', render_report(), re.DOTALL)
    assert sorted(name for name, _ in shown) == names
    captions, paper = dict(shown), read_summary()["arms"]["paper"]
    for part in (*paper["runs"], *paper["data_hashes"], "commit abc1234 with uncommitted changes"):
        assert part in captions["study-trends"]
    for run in read_runs():
        for kind in KINDS[run.label].split():
            assert run.description["key"] in captions[f"{run.label}-{kind}"]
            assert run.description["data_hash"] in captions[f"{run.label}-{kind}"]


def test_the_study_and_a_run_have_the_same_levels_and_constant_reward(results):
    arm, run = read_summary()["arms"]["stable"], read_runs()[0]
    errors = [run.metrics["level_baselines"][level]["constant"]["rmse"] ** 2 for level in "1234"]
    for level in "1234":  # the run is the arm's first seed
        del arm["controls"]["constant"][f"levels/{level}/rmse"]["values"][1:]
    for series in (build_arm_series("stable", arm), SavedModel(run.directory, run.label).series):
        assert [list(level.epochs) for level in series.levels] == [[1], [2], [3], [4, 5]]
        assert [level.constant_reward for level in series.levels] == pytest.approx(1 - np.minimum(errors, 1))


def test_the_page_is_self_contained_and_users_text_stays_text(results):
    markup = render_report()
    assert all(link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="(.*?)"', markup))
    assert set(re.findall(r'href="#(.*?)"', markup)) <= set(re.findall(r'id="(.*?)"', markup))
    assert markup.count("<script") == 1 and "<b>" not in markup and "<i>" not in markup
    assert all(text in extract_text(markup) for text in (r"<script>alert(1)</script> $\x{$", "<b>z", "<i>ask"))


def test_the_sentences_follow_the_verdicts(results):
    summary = read_json(SUMMARY)
    assert "It helped" not in extract_text(render_report())
    summary["arms"]["wiring"]["verdicts"][1]["verdict"] = "helped"
    summary["arms"]["paper"]["verdicts"][0]["verdict"] = "did not learn"
    summary["arms"]["paper"]["claims"][0]["verdict"] = "reproduced"
    write_json(SUMMARY, summary)
    text, claims = extract_text(render_report()), len(summary["arms"]["paper"]["claims"])
    assert f"paper It did not learn. Of the {claims} published claims: 1 reproduced, {claims - 1} undecided." in text
    assert "It helped in wiring." in text
    assert "Has no labels for valence, SMD, quality." in text


def test_arms_are_stale_once_the_study_or_the_run_of_their_name_differs(results):
    assert 'href="#stale"' not in render_report()
    edit_yaml("study/params.yaml", lambda study: study["arms"]["paper"].update(epochs=6))
    summary = read_json(SUMMARY)
    summary["arms"]["stable"]["settings"]["node_dim"] = 64
    write_json(SUMMARY, summary)
    edit_yaml("study/params.yaml", lambda study: study["arms"]["stable"].update(node_dim=64))
    text = extract_text(render_report())
    assert "paper : study/params.yaml now differs in epochs." in text
    assert re.search(r"stable : [^:]*the pipeline's run of this name differs in node_dim", text)
    assert "paper stale" in text and "wiring stale" not in text


@pytest.mark.parametrize(("section", "shown"), [("srcg", "srcg-stable-trends"), ("thoughts", "thoughts-logs-learning")])
def test_without_a_study_it_shows_only_the_runs_that_are_named(results, section, shown):
    shutil.rmtree("study")
    edit_yaml("params.yaml", lambda params: params.update({key: {} for key in params if key != section}))
    edit_yaml("params.yaml", lambda params: [params["srcg"].pop(name, None) for name in ("bare", "rewiring")])
    figures.run()
    assert re.findall(r'<figure id="(.*?)">', render_report()) == list(read_json(SOURCES))
    assert shown in read_json(SOURCES) and all(name.startswith(section) for name in read_json(SOURCES))


def test_scores_of_another_model_are_refused(results):
    shutil.copytree("outputs/srcg/bare", "outputs/srcg/stable", dirs_exist_ok=True)
    with pytest.raises(UserError, match=r"metrics\.json: srcg\.stable"):
        render_report()


def test_another_process_writes_the_same_page_without_torch(results):
    first = render_report()
    script = "import sys; from srcg.tasks.stages import figures, report; report.run(); sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
    assert report.REPORT.read_text(encoding="utf-8") == first


def test_the_commit_is_the_last_to_touch_the_code_or_its_settings(results):
    def commit_path(path):
        run_git(results, "add", path)
        run_git(results, "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "--message", path)
        return run_git(results, "rev-parse", "HEAD")[:7]

    assert "not in git" in describe_project_commit()
    run_git(results, "init")
    settings = commit_path("params.yaml")
    assert commit_path("reports") != settings
    assert describe_project_commit() == f"commit {settings}"
    edit_yaml("params.yaml", lambda params: params.update(tables={}))
    assert describe_project_commit() == f"commit {settings} with uncommitted changes"


def test_a_long_run_of_a_large_graph_keeps_its_ends_and_its_faintest_edge():
    graphs = {epoch: np.zeros((300, 300), np.float32) for epoch in range(100)}
    assert render_sprite_sheet(graphs) is None
    graphs[99][0, 1], graphs[99][299, 0] = 1, -1e-6
    sheet = render_sprite_sheet(graphs)
    pixels = np.array(Image.open(io.BytesIO(sheet.png)))
    side = pixels.shape[1]
    assert (sheet.labels[0], sheet.labels[-1]) == ("epoch 0, 0 edges", "epoch 99, 2 edges")
    assert side <= MAX_PIXELS and len(pixels) == side * len(sheet.labels) == side * MAX_FRAMES
    assert np.argwhere(pixels[-side:]).tolist() == [[0, 0], [side - 1, 0]]
