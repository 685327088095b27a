"""A real Ray cluster of two nodes, which listens on loopback and contacts nothing else."""

import csv
import json
import socket
import threading

import numpy as np
import pytest
from recordings import HUMAN

PATIENCE = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 1000}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    # Even with its usage statistics off, a head node asks cloud metadata services where it runs,
    # unless it finds this file, and it reports that statistics are off, unless it has no URL.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    environment = {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this keeps nodes on 127.0.0.1
        "HOME": str(home),
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in environment.items():
            patch.setenv(name, value)
        pytest.importorskip("ray", reason="needs the ray extra")
        from ray.cluster_utils import Cluster

        node = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "object_store_memory": 80_000_000}
        nodes = Cluster(shutdown_at_exit=False)
        try:
            nodes.add_node(
                **node, include_dashboard=False, no_monitor=True, _system_config=PATIENCE
            )
            nodes.add_node(**node)
            assert nodes.address.startswith("127.0.0.1:")
            yield nodes
        finally:
            nodes.shutdown()


def test_detect_embed_search_and_link_give_the_local_results(
    cli, cluster, lists, small_model, tmp_path
):
    import ray

    inputs = lists.test, tmp_path / "absent.wav", lists.other, "--model", small_model
    found, gallery, named = [], tmp_path / "voices.db", []
    assert not cli("enroll", gallery, "her", HUMAN).status
    ray.init(cluster.address, log_to_driver=False)  # one connection, so workers start only once
    try:
        for where in [], ["--ray", cluster.address]:
            assert cli("detect", *inputs, "-o", tmp_path / "scores.jsonl", *where).status == 1
            assert cli("embed", *inputs, "-o", tmp_path / "voices.npz", *where).status == 1
            records = list(map(json.loads, (tmp_path / "scores.jsonl").read_text().splitlines()))
            found.append((records, dict(np.load(tmp_path / "voices.npz"))))
            named.append(
                [cli(*call, HUMAN, *where).out for call in (["link"], ["search", gallery])]
            )
    finally:
        ray.shutdown()
    (here, own), (there, theirs) = found
    assert [(r["id"], r["error"]) for r in here] == [(r["id"], r["error"]) for r in there]
    assert [r["score"] for r in there] == pytest.approx([r["score"] for r in here], abs=1e-3)
    assert named[0] == named[1] and '"name": "her"' in named[1][1]
    assert len(here) == 17 and own["ids"].tolist() == theirs["ids"].tolist()
    assert theirs["embeddings"] == pytest.approx(own["embeddings"], abs=1e-4)


def test_a_study_survives_the_loss_of_a_node(cli, cluster, lists, quick, tmp_path):
    import ray

    def study(name, *more):
        settings = (
            "encoder.depth=[1,2]",
            "encoder.precision=float32",
            f"cache.folder={tmp_path / name}",
        )
        options = [word for setting in settings for word in ("--set", setting)]
        run = cli("study", "layers", "-o", tmp_path / name, *lists.options, *quick, *options, *more)
        assert run.status == 0, run.err
        with (tmp_path / name / "results.csv").open() as file:
            return list(csv.DictReader(file))

    finished, done_at_the_kill = threading.Event(), []

    def kill_while_both_nodes_work():
        while not finished.wait(0.02):
            started = any(tmp_path.glob("there/cells/*/model"))
            if started and not ray.available_resources().get("CPU"):
                cluster.remove_node(next(iter(cluster.worker_nodes)), allow_graceful=False)
                done_at_the_kill.append(len(list(tmp_path.glob("there/cells/*/summary.json"))))
                return

    killer = threading.Thread(target=kill_while_both_nodes_work)
    killer.start()
    try:
        there = study("there", "--ray", cluster.address)
    finally:
        finished.set()
        killer.join()
    assert done_at_the_kill[0] < 6 and not cluster.worker_nodes and not ray.is_initialized()

    here = study("here")
    assert len(here) == 6
    for own, theirs in zip(here, there, strict=True):
        for column in "encoder.depth", "seed", "eer", "min_dcf", "dev_eer", "scores":
            assert own[column] == theirs[column]
        scores = [
            np.loadtxt(tmp_path / name / own["scores"], delimiter=",", skiprows=1, usecols=2)
            for name in ("here", "there")
        ]
        assert scores[0] == pytest.approx(scores[1], abs=1e-2)


def test_an_address_without_a_cluster_is_a_wrong_call(cli, cluster, lists, small_model):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        run = cli("detect", lists.test, "--model", small_model, "--ray", address)
    assert run.status == 2 and "cannot join" in run.err
