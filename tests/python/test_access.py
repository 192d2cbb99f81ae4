"""Nothing is served without the cluster's credential, and nothing gives a secret or a file away."""

import contextlib
import http.client
import os
import ssl
import subprocess
import uuid
from pathlib import Path

import grpc
import pyarrow as pa
import pytest
from conftest import missing, program
from harness import BINARY, Lake, noise, wait_for
from proxy import proxy
from pyarrow import flight
from servers import Cluster, Minio, connect, free_port, metrics_page, running, tls
from trap import FRAMES, LABEL, VIDEOS, Trap, fill

FILES = ["ca.crt", "tls.crt", "tls.key"]


def make_credentials(lake, name):
    lake.run("credentials", name)
    return lake.folder / name


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    lake = Lake(tmp_path_factory.mktemp("access"))
    lake.env["FRAMELAKE_CREDENTIALS"] = make_credentials(lake, "ours")
    fill(lake)
    trap = Trap(lake, program("cc"))
    with Cluster(lake) as cluster:
        cluster.trap, cluster.theirs = trap, make_credentials(lake, "theirs")
        yield cluster


def listeners(process):
    """The protocol and the port, or path, of each socket on which a process takes in anyone."""
    links = []
    for descriptor in Path(f"/proc/{process.pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            links.append(os.readlink(descriptor))

    def rows(table, inode):
        file = Path(f"/proc/{process.pid}/net/{table}")
        lines = file.read_text().splitlines()[1:] if file.exists() else []
        return [row for row in map(str.split, lines) if f"socket:[{row[inode]}]" in links]

    found = {("unix", row[-1]) for row in rows("unix", 6) if row[3] == "00010000"}
    for table in ["tcp", "tcp6", "udp", "udp6"]:
        open_to_all = [row for row in rows(table, 9) if row[3] == "0A" or "udp" in table]
        found |= {(table, int(row[1].split(":")[1], 16)) for row in open_to_all}
    return found


def speaks_grpc(port, context):
    """Whether the server sends anything of HTTP/2."""
    if context:
        context.set_alpn_protocols(["h2"])
    try:
        with connect(port, context) as stream:
            stream.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0")
            return stream.recv(9)[3:4] == b"\4"
    except (ssl.SSLError, ConnectionError):
        return False


def gives_metrics(port, context):
    try:
        return "# TYPE framelake_" in metrics_page(port, context)
    except (ssl.SSLError, ConnectionError, http.client.BadStatusLine):
        return False


def test_every_port_wants_the_credential(cluster):
    ours, trap = cluster.credentials, cluster.trap
    trap.hold(after=1)
    try:
        client = cluster.start_client(*LABEL)
        trap.wait_until_held(cluster.executors)
        found = [listeners(process) for process in [client, cluster.scheduler, *cluster.executors]]
    finally:
        trap.release()
    assert found == [set(), *({("tcp", port)} for port in cluster.ports)]
    assert client.wait(120) == 0
    for port in cluster.ports:
        for answers in (speaks_grpc, gives_metrics):
            # Each trusts the server, so that it is the server that refuses.
            assert not answers(port, None)
            assert not answers(port, tls(ours))
            assert not answers(port, tls(ours, cluster.theirs))
            assert answers(port, tls(ours, ours))


def test_strangers_are_told_at_once(cluster):
    lake, theirs = cluster.lake, f"--credentials={cluster.theirs}"
    for command in [("sql", "SELECT 1", cluster.option), ("executor", "--scheduler", cluster.address)]:
        assert "other credentials" in lake.refuse(*command, theirs, "--wait=1h")
    assert "not alive" in lake.refuse("probe", cluster.address, theirs)
    assert cluster.metrics()["executors"] == 2


@pytest.mark.parametrize("server", ["scheduler", "executor"])
@pytest.mark.parametrize("address", ["0.0.0.0", "::"])
def test_listening_beyond_loopback_needs_shared_credentials(lake, server, address):
    options = ["--scheduler", f"127.0.0.1:{free_port()}", "--advertise=localhost"] if server == "executor" else []
    assert "needs --credentials" in lake.refuse(server, "--bind", address, "--port=0", *options)


def test_credentials_are_private_and_never_overwritten(lake):
    def contents():
        return {file.name: file.read_bytes() for file in folder.iterdir()}

    folder = make_credentials(lake, "deep/ours")
    lake.refuse("probe", f"127.0.0.1:{free_port()}")
    for made in (folder, lake.folder / "home/.config/framelake/credentials"):
        assert made.stat().st_mode & 0o777 == 0o700
        assert {file.name: file.stat().st_mode & 0o777 for file in made.iterdir()} == dict.fromkeys(FILES, 0o600)
    before = contents()
    assert [b"PRIVATE KEY" in before[name] for name in FILES] == [False, False, True]
    for taken in (folder, folder / "tls.key"):
        assert "never overwritten" in lake.refuse("credentials", taken)
    assert contents() == before

    (folder / "tls.key").write_text("not a key")
    assert "credentials are not valid" in lake.refuse("scheduler", "--port=0", "--credentials", folder)
    (folder / "tls.key").unlink()
    assert "cannot read the credential" in lake.refuse("scheduler", "--port=0", "--credentials", folder)


def test_an_executor_is_alive_without_its_scheduler_but_not_ready(lake):
    def is_so(address, *options):
        return lake.attempt("probe", address, *options).returncode == 0

    with Cluster(lake, executors=1) as cluster:
        executor = f"127.0.0.1:{cluster.ports[1]}"
        assert all(is_so(address, *options) for address in (cluster.address, executor) for options in ([], ["--ready"]))
        cluster.scheduler.terminate()
        assert cluster.scheduler.wait(60) == 0
        assert "is not alive" in lake.refuse("probe", cluster.address)
        wait_for(lambda: not is_so(executor, "--ready"))
        assert is_so(executor)
        cluster.restart_scheduler()
        wait_for(lambda: is_so(executor, "--ready"))


def test_storage_secrets_appear_nowhere(tmp_path, minio_program):
    def quote_the_request(request):
        """As Amazon's S3 does when a signature is wrong."""
        request.refuse(403, "SignatureDoesNotMatch", f"<CanonicalRequest>{request.headers}</CanonicalRequest>")

    (tmp_path / "minio").mkdir()
    with Minio(minio_program, tmp_path / "minio") as store:
        role = store.client("sts").assume_role(RoleArn="arn:minio:iam:::role/test", RoleSessionName="test")
        key, secret, token = (role["Credentials"][name] for name in ["AccessKeyId", "SecretAccessKey", "SessionToken"])
        keys = dict(AWS_ACCESS_KEY_ID=key, AWS_SECRET_ACCESS_KEY=secret, AWS_SESSION_TOKEN=token)
        lake = Lake(tmp_path, **store.variables | keys, FRAMELAKE_LAKE="s3://bucket/lake", FRAMELAKE_LOG="debug")
        results, wrong = [lake.ingest_array("a", noise((5, 4, 4)))], "not-the-secret-at-all"
        with Cluster(lake, executors=1) as cluster:
            query = "SELECT video, sum(image_stats(image)['max']) FROM frames GROUP BY 1"
            commands = [("sql", f"{prefix} {query}") for prefix in ["", "EXPLAIN VERBOSE", "EXPLAIN ANALYZE"]]
            commands += [("label", "n", "frame"), ("sql", "SHOW ALL"), ("sql", "SELECT * FROM runs")]
            results += [lake.run(*command, *where) for command in commands for where in ([cluster.option], [])]
            texts = [metrics_page(port, tls(cluster.credentials, cluster.credentials)) for port in cluster.ports]
        texts += [log.read_text() for log in cluster.logs]
        results += [lake.run(*command) for command in [["status"], ["doctor"], ["history"], ["label", "--help"]]]

        with proxy(store, quote_the_request) as quoting:
            failures = [
                ({"AWS_SECRET_ACCESS_KEY": wrong}, "SignatureDoesNotMatch"),
                (quoting, "SignatureDoesNotMatch"),
                ({"FRAMELAKE_LAKE": f"s3://{key}:{wrong}@bucket/lake"}, "go in the AWS_* variables"),
                ({"AWS_ENDPOINT_URL": store.url.replace("//", f"//{key}:{wrong}@")}, "must not hold a user"),
            ]
            for env, cause in failures:
                for command in [["status"], ["doctor"], ["ingest", "a.tif", "--log-format=json"]]:
                    results.append(lake.attempt(*command, env=env))
                    assert results[-1].returncode == 1
                assert cause in results[-2].stdout
    for text in texts + [result.stdout + result.stderr for result in results]:
        assert [line for line in text.splitlines() if secret in line or token in line or wrong in line] == []


def test_a_cluster_query_touches_no_files(cluster):
    lake = cluster.lake
    own, made = lake.folder / "own.csv", lake.folder / "made.csv"
    own.write_text("x\nprivate\n")
    external = "CREATE EXTERNAL TABLE t (x VARCHAR) STORED AS CSV LOCATION"
    for query in [
        "SELECT * FROM 'own.csv'",
        f"SELECT * FROM 'file://{own}'",
        f"{external} '{own}'; SELECT * FROM t",
        f"{external} '{own}'; CREATE VIEW v AS SELECT * FROM t; SELECT (SELECT max(x) FROM v) FROM frames",
        f"{external} '{made}/'; INSERT INTO t VALUES ('a')",
        f"COPY (SELECT 1) TO '{made}'",
        f"COPY (SELECT frame FROM frames) TO 'file://{made}'",
        f"EXPLAIN ANALYZE COPY (SELECT frame FROM frames) TO '{made}'",
    ]:
        result = lake.attempt("sql", query, cluster.option)
        assert result.returncode == 1 and "private" not in result.stdout + result.stderr, query
        assert not made.exists(), query
    assert lake.value("SELECT 1 + 1", cluster.option) == 2


def fetch_partition(job_id):
    """Ballista's protobuf message that asks for the file JOB_ID/0/0/data.arrow."""

    def field(number, content):
        assert len(content) < 1 << 14
        return bytes([number << 3 | 2, len(content) & 0x7F | 0x80, len(content) >> 7]) + content

    return field(3, field(1, job_id.encode()))


def test_an_executor_serves_no_file_outside_its_results(cluster):
    job = cluster.lake.folder / "private"
    (job / "0/0").mkdir(parents=True)
    table = pa.table({"x": [1]})
    with pa.ipc.new_stream(str(job / "0/0/data.arrow"), table.schema) as writer:
        writer.write_table(table)
    authority, certificate, key = ((cluster.credentials / name).read_bytes() for name in FILES)
    credentials = dict(tls_root_certs=authority, cert_chain=certificate, private_key=key, override_hostname="framelake")
    no_proxy = [("grpc.enable_http_proxy", 0)]
    with flight.connect(f"grpc+tls://127.0.0.1:{cluster.ports[1]}", generic_options=no_proxy, **credentials) as client:
        for fetch in [
            lambda ticket: client.do_get(flight.Ticket(ticket)).read_all(),
            lambda ticket: list(client.do_action(flight.Action("IO_BLOCK_TRANSPORT", ticket))),
        ]:
            for path in [str(job), "../" * 20 + str(job)]:
                with pytest.raises(pa.ArrowException, match="the ticket names no job"):
                    fetch(fetch_partition(path))
            # The tickets are well formed: a plain id gets as far as the file.
            with pytest.raises(pa.ArrowException, match="No such file"):
                fetch(fetch_partition("absent"))


@contextlib.contextmanager
def network(addresses):
    """Gives a network namespace for each address. They are joined by a bridge in one more, and reach nothing else."""

    def ip(*arguments):
        subprocess.run([program("ip"), *arguments], check=True, capture_output=True)

    switch, *hosts = names = [f"framelake-{uuid.uuid4().hex[:12]}" for _ in range(1 + len(addresses))]
    with contextlib.ExitStack() as cleanup:
        try:
            for name in names:
                ip("netns", "add", name)
                cleanup.callback(ip, "netns", "delete", name)
            ip("-n", switch, "link", "add", "name", "br0", "up", "type", "bridge")
            for i, (host, address) in enumerate(zip(hosts, addresses, strict=True)):
                ip(
                    "-n",
                    switch,
                    "link",
                    "add",
                    "name",
                    f"port{i}",
                    "type",
                    "veth",
                    "peer",
                    "name",
                    "eth0",
                    "netns",
                    host,
                )
                ip("-n", switch, "link", "set", f"port{i}", "master", "br0", "up")
                ip("-n", host, "address", "add", f"{address}/24", "dev", "eth0")
                ip("-n", host, "link", "set", "eth0", "up")
        except subprocess.CalledProcessError as error:
            missing(f"the means to make network namespaces ({error.stderr.decode().strip()})")
        yield hosts


def test_a_cluster_across_hosts_equals_one_process(lake):
    """Both executors have the same port, and no host has a loopback, so only advertised addresses can work."""
    fill(lake)
    trap, credentials = Trap(lake, program("cc")), make_credentials(lake, "shared")
    addresses = [f"192.0.2.{i}" for i in (1, 2, 3, 4)]
    scheduler = f"{addresses[0]}:50050"

    with network(addresses) as hosts, contextlib.ExitStack() as processes:

        def start(host, *arguments):
            command = ["ip", "netns", "exec", hosts[host], BINARY, *arguments, "--credentials", credentials]
            process = subprocess.Popen(command, cwd=lake.folder, env=lake.env, stdout=subprocess.PIPE, text=True)
            return processes.enter_context(running(process))

        def on_both_executors(*arguments):
            before = {executor: trap.begun(executor) for executor in executors}
            trap.hang(*range(VIDEOS))
            try:
                client = start(3, *arguments, "--cluster", scheduler)
                wait_for(lambda: all(trap.begun(executor) != begun for executor, begun in before.items()))
            finally:
                trap.release()
            output = client.communicate(timeout=180)[0]
            assert client.returncode == 0
            return output

        start(0, "scheduler", "--bind=0.0.0.0")
        executor = ["executor", "--scheduler", scheduler, "--bind=0.0.0.0", "--port=50051", "--threads=1"]
        executors = [start(host, *executor, "--advertise", addresses[host]) for host in (1, 2)]
        query = "SELECT frame, count(*), sum(mask_area(segment('m', image))) FROM frames GROUP BY 1 ORDER BY 1"
        rows = on_both_executors("sql", "--format=csv", query)
        on_both_executors(*LABEL)

    assert rows == lake.run("sql", "--format=csv", query).stdout
    assert lake.rows("SELECT frames_computed, executors FROM runs") == [(VIDEOS * FRAMES, 2)]
    assert lake.value("SELECT min(mask_iou(mask, segment('m', image))) FROM frames") == 1


def test_the_scheduler_takes_no_physical_plan_and_no_job_past_its_gateway(cluster):
    authority, certificate, key = ((cluster.lake.env["FRAMELAKE_CREDENTIALS"] / name).read_bytes() for name in FILES)
    options = [("grpc.ssl_target_name_override", "framelake"), ("grpc.enable_http_proxy", 0)]
    # Field 7 of ExecuteQueryParams, with one byte.
    physical_plan = b"\x3a\x01\x00"
    refusals = {"ExecuteQueryPush": grpc.StatusCode.PERMISSION_DENIED, "ExecuteQuery": grpc.StatusCode.UNIMPLEMENTED}
    credentials = grpc.ssl_channel_credentials(authority, key, certificate)
    with grpc.secure_channel(f"ipv4:{cluster.address}", credentials, options) as channel:
        for call, code in refusals.items():
            with pytest.raises(grpc.RpcError) as refusal:
                list(channel.unary_stream(f"/ballista.protobuf.SchedulerGrpc/{call}")(physical_plan, timeout=60))
            assert refusal.value.code() == code
