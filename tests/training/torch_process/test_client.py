"""Training in child processes: one, or two under torchrun."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from kithrec.errors import KithrecError
from kithrec.model.inference import InferenceModel
from kithrec.training.network.contract import WarmStart
from kithrec.training.torch_process.client import fit_network, run_secondary_rank, start_torch_process
from tests.networks import (
    CLUSTER_COUNT,
    compute_cluster_precision,
    create_interactions,
    generate_clustered_interactions,
    get_user_lists,
    to_indices,
)

DATA, HELD_OUT = generate_clustered_interactions(users=600, items=180)
ITEMS = to_indices(range(DATA.item_count))


def fit_twice(directory, report_progress=print):
    first = fit_network(DATA, directory / "first", validation=HELD_OUT, report_progress=report_progress)
    return first, fit_network(
        DATA,
        directory / "second",
        start=WarmStart(directory / "first", HELD_OUT[0], ITEMS),
        report_progress=report_progress,
    )


def measure_quality(directory):
    """Return the cluster precision, and the mean rank of the held-out likes among the non-liked items."""
    inference_model = InferenceModel(directory)
    distances = np.array(
        [
            inference_model.compute_item_distances(
                inference_model.encode_user(user, *get_user_lists(DATA, user)), ITEMS
            )
            for user in HELD_OUT[0]
        ]
    )
    distances[HELD_OUT[0].repeat(np.diff(DATA.like_starts)), DATA.liked_items] = np.inf
    return compute_cluster_precision(distances, HELD_OUT[0], DATA), (distances < distances[HELD_OUT][:, None]).sum(
        1
    ).mean()


@pytest.fixture(scope="module")
def worker():
    with start_torch_process() as process:
        yield process


@pytest.fixture(scope="module")
def single_process_fit(worker, tmp_path_factory):
    directory, lines = tmp_path_factory.mktemp("alone"), []
    return directory, lines, *fit_twice(directory, lines.append)


def test_a_fit_reports_progress_and_a_warm_start_inherits_its_settings(single_process_fit):
    _, lines, first, second = single_process_fit
    assert len(lines) == len(first.epoch_metrics) + len(second.epoch_metrics)
    assert all(epoch.ndcg > 0 for epoch in first.epoch_metrics)
    assert second.settings == first.settings
    assert set(first.settings) == {"temperature", "popularity", "recency", "epochs"}


def test_the_exported_model_recovers_the_clusters_of_known_and_unseen_users(single_process_fit):
    inference_model, none = InferenceModel(single_process_fit[0] / "second"), to_indices([])
    assert measure_quality(single_process_fit[0] / "second")[0] > 0.95
    for cluster in range(CLUSTER_COUNT):
        liked, trusted = get_user_lists(DATA, cluster)
        for encoding in (
            inference_model.encode_user(-1, liked[:3], none),
            inference_model.encode_user(-1, none, trusted),
        ):
            assert (
                np.mean(
                    inference_model.compute_item_distances(encoding, ITEMS).argsort()[:10] % CLUSTER_COUNT == cluster
                )
                >= 0.9
            )


def test_a_model_with_no_items_can_be_served(worker, tmp_path):
    fit_network(create_interactions(0, [[], []], [[1], []]), tmp_path)
    inference_model = InferenceModel(tmp_path)
    encoding = inference_model.encode_user(0, to_indices([]), to_indices([1]))
    assert len(inference_model.search_items(encoding, 5)) == 0
    assert np.isfinite(inference_model.compute_user_distances(encoding, to_indices([0, 1]))).all()


def test_an_unwritable_output_directory_raises_in_the_caller(worker, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(NotADirectoryError):
        fit_network(create_interactions(1, [[0]]), tmp_path / "file" / "model")


@pytest.mark.slow
def test_two_processes_reach_the_quality_of_one(single_process_fit, tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command = [*torchrun, "--nproc-per-node=2", "-m", "tests.training.torch_process.test_client", tmp_path]
    subprocess.run(command, cwd=Path(__file__).parents[3], check=True, timeout=600)
    single, distributed = measure_quality(single_process_fit[0] / "second"), measure_quality(tmp_path / "second")
    assert distributed == pytest.approx(single, rel=0.1)
    shared_loss, own_loss = float((tmp_path / "loss").read_text()), single_process_fit[2].epoch_metrics[0].loss
    assert shared_loss == pytest.approx(own_loss, rel=0.03)
    assert shared_loss != own_loss  # the second process drew samples of its own


def test_a_killed_worker_is_reported(worker, tmp_path):
    """Must run last, since it kills the shared worker."""
    with pytest.raises(KithrecError, match="was killed"):
        fit_network(DATA, tmp_path, report_progress=lambda _: worker.kill())


if __name__ == "__main__":
    if int(os.environ["RANK"]):
        run_secondary_rank()
    else:
        with start_torch_process():
            first, _ = fit_twice(Path(sys.argv[1]))
        Path(sys.argv[1], "loss").write_text(str(first.epoch_metrics[0].loss))
