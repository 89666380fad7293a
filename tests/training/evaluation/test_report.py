"""From known ranks to the summary and the page."""

import re
from dataclasses import asdict

import numpy as np
import pytest

from kithrec.community.generate import generate_community
from kithrec.model.presets import PRESETS, Hyperparameters
from kithrec.training.evaluation.catalogue import KITHREC_MODELS, SWEEPS, StudyConfig
from kithrec.training.evaluation.report.output import render_html
from kithrec.training.evaluation.report.sections import Section, build_study_sections
from kithrec.training.evaluation.report.tables import Cell, Table
from kithrec.training.evaluation.split import split_leave_one_out
from kithrec.training.evaluation.study import Study, StudyResults
from kithrec.training.evaluation.summary import summarise_study

SPLIT = split_leave_one_out(generate_community().snapshot)
LENGTHS = np.diff(SPLIT.training.indptr)
PLAN = StudyConfig(seeds=2, ablated=KITHREC_MODELS, sweeps=tuple(SWEEPS))


def create_ranks(entry):
    """Popularity is perfect, but is none of the eight. The default preset is perfect for cold users alone."""
    sampled = {"popularity": 0, "CML": 2, "default": np.where(LENGTHS < 6, 0, 2), "no trust": 14}.get(entry.name, 6)
    return np.stack([np.broadcast_to(sampled, SPLIT.user_count), np.full(SPLIT.user_count, 20)])


@pytest.fixture(scope="module")
def summary():
    entries = [(entry, [{"ranks": create_ranks(entry), "seconds": 1.0}] * 2) for entry in PLAN.list_entries({})]
    return summarise_study(SPLIT, PLAN, StudyResults(entries, {}))


def test_our_models_are_compared_with_the_best_of_the_eight_baselines(summary):
    figure = summary["models"]["default"]["sampled"]["NDCG@10"]
    assert (figure["versus"], figure["gain"]) == ("CML", pytest.approx((LENGTHS < 6).mean()))
    assert figure["p"] < 0.001
    assert summary["models"]["default"]["whole"]["NDCG@20"]["mean"] == 0


def test_groups_follow_the_papers_bounds_and_are_compared_with_lrml(summary):
    sizes = [((low <= LENGTHS) & (high >= LENGTHS)).sum() for low, high in [(0, 5), (6, 20), (21, 35), (36, np.inf)]]
    assert [group["users"] for group in summary["groups"].values()] == sizes
    gains = [group["models"]["default"]["sampled"]["NDCG@10"]["gain"] for group in summary["groups"].values()]
    assert gains == pytest.approx([2, 0.5, 0.5, 0.5])


def test_ablations_are_compared_with_the_whole_model(summary):
    variants = summary["ablations"]["paper"]
    assert {"RML-Avg", "RML-IGATs", "RML-SGATs", "DGATs", "no trust"} < set(variants)
    figure = variants["no trust"]["sampled"]["HR@10"]
    assert (figure["versus"], figure["gain"]) == ("paper", -1)


def test_variants_are_settings_of_the_one_network_and_equal_ones_share_their_runs(tmp_path):
    study = Study(SPLIT, PLAN, tmp_path)
    entries = [entry for entry in PLAN.list_entries({}) if entry.model == "paper"]
    same = [entry for entry in entries if Hyperparameters(**entry.settings) == PRESETS["paper"]]
    assert [entry.section for entry in same] == ["models", "paper", *SWEEPS]
    assert len({study.get_result_path(entry, 0) for entry in entries}) == len(entries) - len(same) + 1
    [changed] = StudyConfig(["paper"], paper={"K": 30}).list_entries({})
    assert changed.settings == asdict(PRESETS["paper"]) | {"neighbours": 30, "raters": 30}


def test_the_page_has_the_papers_figures_and_needs_no_other_file(summary):
    sections = list(build_study_sections(summary))
    page = render_html(sections)
    assert [section.title for section in sections] == ["Data", "Models", "Sweeps", "Cold start", "Ablations"]
    assert page.count("<svg") == 2 + len(SWEEPS) + 1 + 2 * len(KITHREC_MODELS)
    assert set(re.findall(r'(?:href="|src="|url\()(.)', page)) == {"#"}


def test_html_is_escaped():
    assert "<b>" not in render_html([Section("<b>", "<b>", [Table("<b>", ["<b>"], [[Cell("<b>")]])])])
