import csv
import io
import shutil
import statistics
import subprocess
from dataclasses import replace

import pytest

from tests.tracking.browser import needs_chromium, open_page
from tests.tracking.studies import (
    TASK,
    make_final,
    make_plan,
    make_record,
    search,
    search_models,
    winner_folder,
)
from tracking.report import export, figures, latex, search_figures, text
from tracking.report.assembly import assemble
from tracking.report.canvas import Canvas
from tracking.report.closing import closing_report
from tracking.report.layout import Layout
from tracking.report.notes import Note
from tracking.study.folder import Study

SCRIPT = "<script>document.title='run'</script>"
NAMES = {"=1+1": 60, "_a%b & $c$": 70, r"[x]\input{y}|é中": 90, SCRIPT: 75}


def results(study, **options):
    return {
        result["model"]: result
        for result in export.document(assemble(study, Layout(**options)))["cells"]
    }


def test_a_result_is_the_winners_final_runs(study):
    plan, _ = search_models(study, {"child-sum": 70, "treenet": 95})
    finals = [make_final(plan, seed, 70)[0].test for seed in plan.final_seeds]
    result = results(study)["child-sum"]
    assert (result["scores"], result["seeds"]) == (finals, [100, 101, 102])
    assert result["mean"] == pytest.approx(statistics.mean(finals))
    assert result["std"] == pytest.approx(statistics.stdev(finals))
    assert result["config"]["d"] == 20 and result["settings"] == {"bs": 25, **result["config"]}
    assert result["parameters"] == {"composition": 1600, "trainable": 2000}
    assert (result["configs_done"], result["configs_planned"], result["best"]) == (4, 4, False)
    [found] = export.document(assemble(study))["comparisons"]
    assert (found["row"], found["against"], found["significant"]) == ("child-sum", "treenet", True)


def test_every_format_shows_the_same_figure_and_marks_the_best(study):
    search_models(study, {"child-sum": 70, "treenet": 90})
    report, best = assemble(study), results(study)["treenet"]
    figure = f"{best['mean']:.1f} ({best['std']:.1f})"
    assert f"* {figure}" in text.as_text(report) and "n = 3" in text.as_text(report)
    assert f"**{figure}**" in text.as_markdown(report)
    assert rf"\textbf{{{figure}}}" in latex.as_latex(report)
    rows = list(csv.DictReader(io.StringIO(export.as_csv(report))))
    assert [row["best"] for row in rows] == ["False", "True"]
    assert float(rows[1]["mean"]) == best["mean"] and float(rows[0]["difference"]) < 0


def test_a_report_quotes_no_source_unless_its_describer_does(study):
    search(study, make_plan(task={**TASK, "source": {"notes": ["a private sentence"]}}))
    assert results(study)["child-sum"]["task"].keys() == {"labels", "splits"}


def test_without_final_seeds_the_table_is_of_validation_scores(study):
    search(study, make_plan(final_seeds=()))
    result = results(study)["child-sum"]
    assert (result["split"], result["complete"]) == ("validation", True)
    assert result["scores"] == result["validation"]["scores"]
    assert text.as_text(assemble(study)).startswith("Validation scores\n")


@pytest.mark.slow
def test_an_unfinished_study_says_what_it_lacks(study):
    search_models(study, {"done": 60, "also": 65})
    running = make_plan(model="running")
    first, second, third, _ = running.configs
    for config, seed, status in [
        *((first, seed, "finished") for seed in running.seeds),
        (second, 0, "diverged"),
        (second, 1, "out_of_memory"),
        (third, 0, "stopped"),
    ]:
        study.save_record(make_record(running, config, seed, level=99, status=status))
    study.save_plan(running)
    study.save_plan(make_plan(model="waiting", samples=30))
    found, report = results(study), assemble(study)
    assert not report.complete and not found["running"]["best"] and found["also"]["best"]
    assert (found["running"]["configs_done"], found["running"]["configs_tried"]) == (1, 3)
    assert (found["waiting"]["mean"], found["waiting"]["configs_planned"]) == (None, 30)
    for words in ("(unfinished)", "n=2 on validation †", "1 trial diverged", "out of memory"):
        assert words in text.as_text(report)


def test_a_winner_chosen_while_a_trial_has_no_result_is_marked_unfinished(study):
    plan = search(study, make_plan())
    other = next(r for r in study.read().records.values() if r.config_id != plan.winner)
    (study.folder / "trials" / f"{other.id}.json").unlink()
    report = assemble(study)
    assert not report.complete
    assert report.notes == [
        "toy, child-sum: no result for 1 trial, so the winner may still change."
    ]
    study.save_plan(replace(plan, budget=60.0))
    assert assemble(study).complete


def test_trials_on_other_data_are_never_mixed_in(study):
    search_models(study, {"child-sum": 90, "treenet": 90})
    search(study, make_plan(data_hash="other vectors"), level=60)
    assert list(results(study)) == ["child-sum"] and results(study)["child-sum"]["mean"] < 70
    assert "treenet: left out" in assemble(study).notes[0]


def test_a_new_winner_does_not_inherit_the_old_ones_test_scores(study):
    search(study, make_plan())
    wider = search(study, make_plan(grid={"d": [10, 20, 80], "s": [0, 50]}, final_seeds=()))
    study.save_plan(replace(wider, final_seeds=(100, 101, 102)))
    result = results(study)["child-sum"]
    assert (result["config"]["d"], result["split"]) == (80, "validation")
    assert not assemble(study).complete
    assert "1 earlier winner" in " ".join(assemble(study).notes)


@pytest.mark.parametrize(
    "damage", [lambda data: data[:100], lambda data: data[:65] + b"\xff" * 8 + data[73:]]
)
@pytest.mark.slow
def test_lost_predictions_cost_the_comparison_and_not_the_table(study, damage):
    search_models(study, {"child-sum": 70, "treenet": 90})
    before = results(study)
    file = winner_folder(study) / "predictions.npz"
    file.write_bytes(damage(file.read_bytes()))
    assert results(study)["treenet"]["scores"] == before["treenet"]["scores"]
    assert export.document(assemble(study))["comparisons"] == []
    assert "predictions of treenet cannot be read" in assemble(study).notes[0]


@pytest.mark.slow
def test_sampled_ranges_and_worded_axes_are_drawn(study):
    grid = {"lr": [10 ** (-n / 3) for n in range(4, 13)], "optimizer": ["adam", "adadelta"]}
    search(study, make_plan(grid=grid, seeds=(0,), final_seeds=(), strategy="tpe"))
    drawn = {picture.name: picture for picture in figures.pictures(assemble(study))}
    assert list(drawn) == ["toy-parameters", "toy-curves", "toy-progress", "toy-effects"]
    assert "a line joins" not in drawn["toy-effects"].caption


@pytest.mark.slow
def test_a_raced_grid_shows_its_stopped_configs_apart(study):
    plan = make_plan(strategy="race", final_seeds=())
    *dropped, last = plan.configs
    for config in dropped:
        study.save_record(make_record(plan, config, 0, epochs=5, status="stopped"))
    for seed in plan.seeds:
        study.save_record(make_record(plan, last, seed))
    study.save_plan(replace(plan, winner=last))
    report = assemble(study)
    assert report.complete and "1/4 (4 tried)" in text.as_text(report)
    assert "stopped early" in figures.pictures(report)[0].caption


@pytest.mark.parametrize(
    ("rows", "kind", "sizes"),
    [
        (["mine"], "trainable", [[500, 2000]]),
        (["tree", "mine"], "trainable", [[500, 2000]] * 2),
        (["tree", "uncounted"], "composition", [[400, 1600]]),
        (["partly"], "trainable", [[2000]]),
    ],
)
def test_rows_are_drawn_by_a_count_that_they_all_have(study, monkeypatch, rows, kind, sizes):
    for row in rows:
        plan = make_plan(model=row, function=row != "tree", seeds=(0,), final_seeds=())
        study.save_plan(plan)
        for config, values in plan.configs.items():
            record = make_record(plan, config, 0)
            counted = row == "mine" or (row == "partly" and values["d"] == 20)
            own = {"trainable": record.parameters["trainable"]} if counted else {}
            study.save_record(replace(record, parameters=own) if plan.function else record)
    monkeypatch.setattr(Canvas, "finish", lambda self, *texts: self._figure.axes[0])
    report = assemble(study)
    canvas = Canvas("toy", "parameters", rows=report.rows, describer=report.describer)
    [axes] = search_figures.by_parameters(report.columns[0], canvas)
    assert axes.get_xlabel() == f"{kind} parameters"
    assert [list(line.get_xdata()) for line in axes.lines] == sizes


def test_a_launch_removes_its_stale_figures_and_none_of_the_users(study):
    study.save_plan(make_plan())
    (folder := study.folder / "figures").mkdir()
    for name in ("toy-length.pdf", "learning-curves.pdf"):
        (folder / name).touch()
    closing_report(study)
    assert [path.name for path in folder.iterdir()] == ["learning-curves.pdf"]


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    """A finished study in which every text that a user chooses means something somewhere."""
    study = Study(tmp_path_factory.mktemp("awkward"))
    task = {**TASK, "labels": [SCRIPT, "50% & _more_"]}
    grid = {"d": [10, 20], "s": [0, 50], "a_long_name" * 12: ["and a long value" * 3]}
    command = f"cptree launch {SCRIPT}"
    search_models(study, NAMES, dataset="@50%_a&b", task=task, command=command, grid=grid)
    return study, closing_report(study, only=[("@50%_a&b", "=1+1")])


@pytest.mark.slow
def test_a_launch_leaves_the_page_and_figures_and_prints_its_own_results(awkward):
    study, closing = awkward
    assert closing.complete and [result["model"] for result in closing.json["cells"]] == ["=1+1"]
    assert closing.page.read_text().count("<figure") == 7
    starts = [path.read_bytes()[:4] for path in (study.folder / "figures").iterdir()]
    assert sorted(starts) == [b"%PDF"] * 7 + [b"\x89PNG"] * 7


@pytest.mark.slow
def test_users_text_stays_text_in_csv_and_markdown(awkward):
    report = assemble(awkward[0])
    rows = list(csv.DictReader(io.StringIO(export.as_csv(report))))
    assert {row["model"] for row in rows} == {*NAMES} - {"=1+1"} | {"'=1+1"}
    assert rows[0]["dataset"] == "'@50%_a&b"
    assert r"\<script\>" in text.as_markdown(report) and r"\|é" in text.as_markdown(report)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize("main", ["tables.tex", "paper.tex"])
@pytest.mark.slow
def test_the_latex_compiles_alone_and_inside_a_paper(awkward, tmp_path, main):
    report = replace(assemble(awkward[0]), caveats=[Note("[a] 5% of #1 ~ ^ -- †")])
    source = latex.as_latex(report)
    assert r"\_a\%b \& \$c\$" in source and r"\textless{}script\textgreater{}" in source
    (tmp_path / "tables.tex").write_text(source, encoding="utf-8")
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
        r"\input{tables}\typeout{the paper goes on}\end{document}"
    )
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", main]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout
    assert "Overfull" not in done.stdout
    assert ("the paper goes on" in done.stdout) == (main == "paper.tex")


@needs_chromium
@pytest.mark.slow
def test_the_page_works_in_a_browser_alone_and_runs_no_users_text(awkward, tmp_path):
    study, closing = awkward
    best = max(results(study).values(), key=lambda result: result["mean"])
    with open_page(width=420) as (page, blocked):
        page.goto(shutil.copy(closing.page, tmp_path / "alone.html").as_uri())
        assert page.title() == "A comparison of models on @50%_a&b"
        assert page.locator("script").count() == 0
        assert {*page.locator("#scores td:first-child").all_inner_texts()} == {*NAMES}
        assert f"{SCRIPT}, 50% & _more_" in page.locator("dd").all_inner_texts()
        assert page.locator("#scores strong").inner_text().startswith(f"{best['mean']:.1f}")
        assert page.evaluate("[...document.images].filter(i => i.naturalWidth).length") == 7
        assert page.evaluate("document.documentElement.scrollWidth") <= 420
        page.locator(".configs summary").first.click()
        assert page.locator(".configs[open] tbody tr").count() == 4
        page.set_viewport_size({"width": 1100, "height": 900})
        page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
        assert page.locator(".scroll").evaluate_all(
            "tables => tables.every(t => t.scrollWidth <= t.clientWidth)"
        )
        with page.expect_download() as download:
            page.get_by_role("link", name="PDF").first.click()
        assert download.value.path().read_bytes().startswith(b"%PDF")
    assert blocked == []
