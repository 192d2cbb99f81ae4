"""Processes die, hang and run out of memory, and S3 fails. Each frame still gets its one right mask."""

import contextlib
import json
import os
import shutil
import signal
from pathlib import Path

import graphs
import harness
import numpy as np
import pytest
from harness import Lake, noise, wait_for
from proxy import proxy
from servers import Cluster, Minio, free_port
from trap import FRAMES, LABEL, VIDEOS, fill

ALL = VIDEOS * FRAMES
MASKS = "SELECT video, frame, mask_to_rle(mask, 'rows') AS mask FROM frames ORDER BY 1, 2"
# The segments that each executor has finished when a fault strikes.
FINISHED = 2


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    lake = Lake(tmp_path_factory.mktemp("original"))
    fill(lake)
    return lake


@pytest.fixture(scope="module")
def undisturbed(original, tmp_path_factory):
    lake = Lake(tmp_path_factory.mktemp("undisturbed"))
    shutil.copytree(original.path, lake.path)
    lake.run(*LABEL)
    rows = lake.rows(MASKS)
    assert len({mask for _, _, mask in rows}) == ALL
    return rows


@pytest.fixture(scope="module")
def store(minio_program, tmp_path_factory):
    with Minio(minio_program, tmp_path_factory.mktemp("minio")) as server:
        yield server


@pytest.fixture
def lake(original, store, tmp_path):
    """A copy of the original on S3, not labelled yet."""
    s3 = store.client("s3")
    for file in filter(lambda path: path.is_file(), original.path.rglob("*")):
        s3.put_object(Bucket="bucket", Key=f"{tmp_path.name}/{file.relative_to(original.path)}", Body=file.read_bytes())
    return Lake(tmp_path, **store.variables, FRAMELAKE_LAKE=f"s3://bucket/{tmp_path.name}")


@pytest.fixture
def short_executor_timeout(lake):
    """Has the scheduler give up a dead executor sooner. A busy one reports every 5 seconds, and may be 5 late."""
    lake.env["FRAMELAKE_EXECUTOR_TIMEOUT"] = "10s"


loses_an_executor = pytest.mark.usefixtures("short_executor_timeout")


@pytest.fixture
def check(lake, undisturbed):
    """Checks that so many runs have committed, and that all frames but those of a failed video are right."""

    def check(runs=1, failed=None):
        assert lake.rows(MASKS) == [(v, frame, None if v == failed else mask) for v, frame, mask in undisturbed]
        counts = lake.rows("SELECT frames_computed + frames_reused, frames_failed FROM runs ORDER BY version")
        assert len(counts) == runs and counts[-1] == ((ALL - FRAMES, FRAMES) if failed else (ALL, 0))
        assert lake.rows("SELECT video, count(*) FROM errors GROUP BY 1") == ([(failed, FRAMES)] if failed else [])

    return check


@contextlib.contextmanager
def mid_run(lake, trap, *options, executors=2):
    """Gives a cluster and its client, with each executor held in the middle of a segment."""
    with Cluster(lake, executors) as cluster:
        cluster.callback(trap.release)
        trap.hold(after=FINISHED)
        client = cluster.start_client(*LABEL, *options)
        trap.wait_until_held(cluster.executors)
        wait_for(lambda: all(cluster.metrics(1 + i)["segments_total"] == FINISHED for i in range(executors)))
        yield cluster, client


@contextlib.contextmanager
def mid_query(lake, trap, query):
    """Like `mid_run`, but gives a function that waits for the rows."""

    def rows():
        finish(cluster, client)
        return [tuple(row.values()) for row in json.loads(output.read_text())]

    output = lake.folder / "rows.json"
    with Cluster(lake) as cluster, open(output, "w") as out:
        cluster.callback(trap.release)
        trap.hold(after=FINISHED)
        client = cluster.start_client("sql", "--format=json", query, stdout=out)
        trap.wait_until_held(cluster.executors)
        yield cluster, rows


def finish(cluster, client):
    assert client.wait(180) == 0, cluster.said(client)


def last_words(cluster, client):
    assert client.wait(120) == 1, cluster.said(client)
    return cluster.said(client).splitlines()[-1]


def kill(*processes):
    for process in processes:
        process.kill()
        process.wait()


@contextlib.contextmanager
def frozen(process):
    process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


@loses_an_executor
def test_a_killed_executor_costs_only_its_unfinished_segments(lake, trap, check):
    with mid_run(lake, trap) as (cluster, client):
        victim = cluster.executors[0]
        kill(victim)
        trap.release()
        finish(cluster, client)
        # A client that asked a preempted host for its receipts would wait long for the refusal.
        assert "sending the job again" not in cluster.said(client)
    check()
    assert lake.last_run() == (ALL, 0, 0)
    assert sorted(trap.begun()) == sorted([*range(VIDEOS), trap.begun(victim)[FINISHED]])


@loses_an_executor
def test_an_executor_that_wakes_after_it_was_given_up_repeats_nothing(lake, trap, check):
    with mid_run(lake, trap) as (cluster, client):
        with frozen(cluster.executors[0]):
            wait_for(lambda: cluster.metrics()["executors"] == 1)
        trap.release()
        finish(cluster, client)
        wait_for(lambda: cluster.metrics()["executors"] == 2)
    check()


@loses_an_executor
def test_a_query_repeats_no_row_of_an_executor_that_wakes(lake, trap, undisturbed):
    query = "SELECT video, frame, mask_to_rle(segment('m', image), 'rows') FROM frames"
    with mid_query(lake, trap, query) as (cluster, rows):
        with frozen(cluster.executors[0]):
            wait_for(lambda: cluster.metrics()["executors"] == 1)
        trap.release()
        assert sorted(rows()) == undisturbed


@loses_an_executor
def test_a_query_outlasts_an_executor_that_holds_its_shuffle(lake, trap):
    query = "SELECT frame, sum(mask_area(segment('m', image))) FROM frames GROUP BY 1 ORDER BY 1"
    with mid_query(lake, trap, query) as (cluster, rows):
        kill(cluster.executors[0])
        trap.release()
        assert rows() == lake.rows(query)


def test_an_executor_outlasts_an_upgrade_of_its_program(lake, trap, check, monkeypatch):
    # The crash leaves a segment that must run in a process of its own.
    trap.crash(5)
    lake.attempt(*LABEL)
    trap.release()
    with monkeypatch.context() as patch:
        patch.setattr(harness, "BINARY", Path(shutil.copy(harness.BINARY, lake.folder)))
        cluster = Cluster(lake, executors=1)
        harness.BINARY.unlink()
    with cluster:
        lake.run(*LABEL, cluster.option)
        assert "runs in one of its own" in cluster.said(cluster.executors[0])
    check()


def test_a_killed_scheduler_comes_back_to_the_same_client_and_executors(lake, trap, check):
    with mid_run(lake, trap) as (cluster, client):
        finished = [video for executor in cluster.executors for video in trap.begun(executor)[:FINISHED]]
        kill(cluster.scheduler)
        cluster.wait_to_hear(client, "waiting: cannot reach a scheduler")
        cluster.restart_scheduler()
        trap.release()
        finish(cluster, client)
        wait_for(lambda: cluster.metrics()["executors"] == 2)
    check()
    assert [trap.begun().count(video) for video in finished] == [1] * 2 * FINISHED


@pytest.mark.parametrize(
    ("blow", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130), (signal.SIGTERM, 143)], ids=["kill", "int", "term"]
)
def test_a_client_takes_its_job_with_it_and_the_next_reuses_the_work(lake, trap, check, blow, status):
    with mid_run(lake, trap) as (cluster, client):
        assert cluster.metrics()["jobs"] == 1
        client.send_signal(blow)
        assert client.wait(60) == status
        assert blow == signal.SIGKILL or "running this again reuses" in cluster.said(client)
        wait_for(lambda: cluster.metrics()["jobs"] == 0)
        assert cluster.metrics()["pending_segments"] == 0
        finished = [video for executor in cluster.executors for video in trap.begun(executor)[:FINISHED]]
        trap.release()

        # This query waits its turn behind whatever is left of the label.
        assert lake.value("SELECT count(*) FROM runs", cluster.option) == 0
        assert len(trap.begun()) < VIDEOS
        lake.run(*LABEL, cluster.option)
    check()
    assert lake.last_run()[1] >= len(finished) * FRAMES
    assert [trap.begun().count(video) for video in finished] == [1] * len(finished)


def test_a_terminated_executor_finishes_what_it_has(lake, trap, check):
    with mid_run(lake, trap) as (cluster, client):
        leaver = cluster.executors[0]
        leaver.terminate()
        cluster.wait_to_hear(leaver, "draining")
        lake.run("probe", f"127.0.0.1:{cluster.ports[1]}")
        assert "is not ready" in lake.refuse("probe", "--ready", f"127.0.0.1:{cluster.ports[1]}")
        trap.release()
        assert leaver.wait(60) == 0
        finish(cluster, client)
    check()
    assert sorted(trap.begun()) == list(range(VIDEOS))


def test_a_second_signal_stops_an_executor_at_once(lake, trap):
    with mid_run(lake, trap, executors=1) as (cluster, _):
        (executor,) = cluster.executors
        executor.terminate()
        cluster.wait_to_hear(executor, "draining")
        assert wait_for(lambda: executor.terminate() or executor.poll()) == 143


@loses_an_executor
def test_a_job_outlasts_all_its_executors(lake, trap, check):
    with mid_run(lake, trap, "--wait=3m") as (cluster, client):
        kill(*cluster.executors)
        trap.release()
        wait_for(lambda: cluster.metrics()["executors"] == 0)
        cluster.add_executor()
        finish(cluster, client)
    check()


@pytest.mark.parametrize(
    ("lost", "cause"), [("executors", "has no executors"), ("scheduler", "cannot reach a scheduler")]
)
@loses_an_executor
def test_a_client_gives_up_on_what_never_comes_back(lake, trap, check, lost, cause):
    with mid_run(lake, trap, "--wait=2s") as (cluster, client):
        kill(*(cluster.executors if lost == "executors" else [cluster.scheduler]))
        message = last_words(cluster, client)
        assert cause in message and "Gave up after 2s" in message and "labelling again reuses" in message
    lake.run(*LABEL)
    check()
    assert lake.last_run()[1] >= 2 * FINISHED * FRAMES


def test_a_client_gives_up_on_a_silent_scheduler(lake, trap):
    with mid_run(lake, trap, "--wait=2s", executors=1) as (cluster, client), frozen(cluster.scheduler):
        assert "does not answer. Gave up" in last_words(cluster, client)


def test_a_client_gives_up_on_what_was_never_there(lake):
    with Cluster(lake, executors=0) as cluster:
        addresses = {cluster.address: "has no executors", f"127.0.0.1:{free_port()}": "cannot reach a scheduler"}
        for address, cause in addresses.items():
            message = lake.refuse("sql", "SELECT 1", "--cluster", address, "--wait=1s").splitlines()[-1]
            assert cause in message and "Gave up" in message


def test_receipts_lost_with_an_executor_are_made_again(lake, trap, check):
    with mid_run(lake, trap, executors=1) as (cluster, client):
        with frozen(client):
            trap.release()
            wait_for(lambda: cluster.metrics()["jobs"] == 0)
            kill(*cluster.executors)
            cluster.add_executor()
        finish(cluster, client)
        assert "sending the job again" in cluster.said(client)
    check()
    assert sorted(trap.begun()) == list(range(VIDEOS))


@contextlib.contextmanager
def outage(store):
    store.kill()
    try:
        yield
    finally:
        store.start()


def test_a_job_outlasts_an_outage_of_s3(lake, trap, store, check):
    lake.env["FRAMELAKE_WAIT"] = "3m"
    with mid_run(lake, trap) as (cluster, client):
        with outage(store):
            trap.release()
            cluster.wait_to_hear(cluster.executors[0], "still waiting to")
        finish(cluster, client)
    check()
    assert sorted(trap.begun()) == list(range(VIDEOS))


def test_an_outage_beyond_the_wait_fails_the_run_and_no_frame(lake, trap, store, check):
    lake.env["FRAMELAKE_WAIT"] = "2s"
    with mid_run(lake, trap) as (cluster, client):
        with outage(store):
            trap.release()
            message = last_words(cluster, client)
        assert "DataFusionError" not in message
        assert "nothing committed" in message and f"in the lake {lake.env['FRAMELAKE_LAKE']}" in message
        lake.run(*LABEL, cluster.option, "--wait=1m")
    check()


def busy(request):
    return request.refuse(503, "SlowDown") if request.is_first else request.relay()


def error_after_landing(request):
    reply = request.forward()
    return request.refuse(500, "InternalError") if request.is_first else request.reply(*reply)


def lost_replies(request):
    reply = request.forward()
    return request.cut() if request.is_first else request.reply(*reply)


def truncated_reads(request):
    status, headers, body = request.forward()
    if request.is_first and request.command == "GET":
        body, request.close_connection = body[: len(body) // 2], True
    request.reply(status, headers, body)


@pytest.mark.parametrize("behaviour", [busy, error_after_landing, lost_replies, truncated_reads])
def test_every_request_may_fail_once(lake, store, check, behaviour):
    with proxy(store, behaviour) as endpoint:
        lake.run(*LABEL, env=endpoint)
    check()
    assert lake.values("SELECT version FROM runs") == [3]
    lake.run("verify")


@pytest.mark.parametrize("loss", ["cut", "stall"])
def test_a_commit_whose_reply_is_lost_lands_once(lake, store, check, loss):
    commits = []

    def behaviour(request):
        reply = request.forward()
        if request.command == "PUT" and "/manifests/" in request.path:
            commits.append(reply[0])
            if request.is_first:
                return getattr(request, loss)()
        request.reply(*reply)

    with proxy(store, behaviour) as endpoint:
        lake.run(*LABEL, env=endpoint | {"AWS_TIMEOUT": "3s"})
    check()
    assert commits[0] == 200 and set(commits[1:]) <= {412}
    assert "version 3" in lake.run("doctor").stdout


def test_a_store_that_ignores_create_if_absent_is_refused(lake, store, original):
    written = []

    def behaviour(request):
        # The header is signed, so it cannot be dropped on the way. A write that it stops is made anew.
        status, headers, body = request.forward()
        if request.command == "PUT":
            written.append(request.path)
            if status == 412:
                key = request.path.removeprefix("/bucket/")
                answer = store.client("s3").put_object(Bucket="bucket", Key=key, Body=request.body)
                status, headers, body = 200, {"ETag": answer["ETag"]}, b""
        request.reply(status, headers, body)

    with proxy(store, behaviour) as endpoint:
        film = original.folder / "films/v0.tif"
        for command in [LABEL, ("set", "--video=v0", "fps=5"), ("ingest", "--lake=s3://bucket/new", film)]:
            assert "ignores create-if-absent" in lake.refuse(*command, env=endpoint)
    assert written and all("/leases/" in path for path in written)


def test_a_corrupt_segment_fails_only_its_own_frames(lake, store, check):
    s3 = store.client("s3")
    keys = [file["Key"] for file in s3.list_objects_v2(Bucket="bucket", Prefix=f"{lake.folder.name}/")["Contents"]]
    file = dict(Bucket="bucket", Key=next(key for key in keys if "/segments/" in key and "/index/" not in key))
    whole = s3.get_object(**file)["Body"].read()
    s3.put_object(**file, Body=whole[:300] + bytes([whole[300] ^ 1]) + whole[301:])
    with Cluster(lake) as cluster:
        assert "does not match its hash" in lake.refuse(*LABEL, cluster.option)
        check(failed=lake.value("SELECT DISTINCT video FROM errors"))
        s3.put_object(**file, Body=whole)
        lake.run(*LABEL, cluster.option)
    check(runs=2)
    assert lake.last_run() == (FRAMES, ALL - FRAMES, 0)


@loses_an_executor
def test_a_crashing_segment_costs_one_executor(lake, trap, check):
    def statuses():
        return sorted(executor.poll() or 0 for executor in cluster.executors)

    trap.crash(5)
    with Cluster(lake) as cluster:
        for run in (1, 2):
            assert "set aside: it crashed its process" in lake.refuse(*LABEL, cluster.option)
            assert statuses() == [-signal.SIGABRT, 0]
            check(runs=run, failed="v5")
        assert "SIGABRT" in lake.value("SELECT DISTINCT error FROM errors")
        trap.release()
        lake.run(*LABEL, cluster.option)
    check(runs=3)


@loses_an_executor
def test_a_crash_with_many_segments_in_hand_fails_only_its_own(lake, trap, check):
    del lake.env["FRAMELAKE_MAX_SEGMENTS"]
    trap.crash(8)
    with Cluster(lake) as cluster:
        last_words(cluster, cluster.start_client(*LABEL))
        assert sum(executor.poll() is None for executor in cluster.executors) == 1
    check(failed="v8")


@loses_an_executor
def test_a_query_that_crashes_every_executor_ends(lake, trap):
    trap.crash(5)
    with Cluster(lake, executors=1) as cluster:
        client = cluster.start_client("sql", "SELECT mask_area(segment('m', image)) FROM frames WHERE video = 'v5'")
        executor = cluster.executors[0]
        for _ in range(4):
            assert executor.wait(120) == -signal.SIGABRT
            executor = cluster.add_executor()
        assert "4 executors were lost over the same work" in last_words(cluster, client)


@loses_an_executor
def test_a_signal_to_every_process_of_an_executor_is_no_crash(lake, trap, check):
    with mid_run(lake, trap, executors=1) as (cluster, client):
        kill(cluster.executors[0])
        trap.release()
        hung = trap.begun()[FINISHED:]
        trap.hang(*hung)
        executor = cluster.add_executor()

        def held_child():
            """A segment that was marked but not yet begun gets a child too, and that one finishes."""
            children = trap.processes_that_began(hung) - {cluster.executors[0].pid, executor.pid}
            return min(children, default=None)

        os.kill(wait_for(held_child), signal.SIGTERM)
        trap.release()
        finish(cluster, client)
    check()


def test_a_slow_label_does_not_replace_values_made_from_newer_inputs(lake, trap):
    label = ("label", "total", "CAST(mask_area(segment('m', image)) AS BIGINT) * 0 + base")
    lake.run("label", "base", "frame * 0")
    with trap.pause(lake, *label, after=0) as slow:
        lake.run("label", "base", "frame * 0 + 100")
        lake.run(*label)
        slow.send_signal(signal.SIGCONT)
        assert slow.wait(120) == 0
    assert lake.values("SELECT DISTINCT total FROM frames") == [100]


def test_a_crashing_segment_ends_one_embedded_run(lake, trap, check):
    trap.crash(5)
    assert lake.attempt(*LABEL).returncode == -signal.SIGABRT
    for run in (1, 2):
        assert "set aside: it crashed its process" in lake.refuse(*LABEL)
        check(runs=run, failed="v5")


@loses_an_executor
def test_a_hanging_segment_costs_one_executor(lake, trap, check):
    lake.env["FRAMELAKE_SEGMENT_TIMEOUT"] = "10s"
    trap.hang(5)
    with Cluster(lake) as cluster:
        assert "set aside: it took longer than --segment-timeout" in lake.refuse(*LABEL, cluster.option)
        (stopped,) = [executor for executor in cluster.executors if executor.poll() is not None]
        assert "--segment-timeout, 10s, so this process stops" in last_words(cluster, stopped)
    check(failed="v5")


def test_a_hanging_segment_ends_one_embedded_run(lake, trap, check):
    lake.env["FRAMELAKE_SEGMENT_TIMEOUT"] = "10s"
    trap.hang(5)
    assert "so this process stops" in lake.refuse(*LABEL)
    assert "set aside: it took longer than --segment-timeout" in lake.refuse(*LABEL)
    check(failed="v5")


def test_a_model_that_runs_out_of_memory_gets_smaller_batches(tmp_path):
    lake, frames = Lake(tmp_path), noise((100, 8, 8))
    lake.ingest_array("a", frames)
    lake.run("model", "add", "m", graphs.save(tmp_path, graphs.greedy(most=7)))
    warnings = [line for line in lake.run(*LABEL).stderr.splitlines() if "cpu ran out of memory" in line]
    # The batches go from room for 1,024 such frames down to 4.
    assert [line.rpartition(": ")[2] for line in warnings] == ["batches are halved"] * 8
    assert np.array_equal(lake.masks("mask", "a"), frames / 4095 > 0.25)
