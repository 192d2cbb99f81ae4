"""S3 as it is: keys with any characters, signatures that expire, and stores that forbid a missing key."""

import json
import re

import discs
import pytest
import servers
from proxy import proxy

JOB = 'output = "s3://bucket/results"\n[[ingest]]\nfrom = "s3://bucket/incoming"\nsettle = "0s"\n'
STEPS = """[[label]]\ncolumn = "mask"\nexpression = "threshold(image, 'below', 2000)"\n[report]"""


@pytest.fixture
def store(lake, minio_program):
    with servers.Minio(minio_program, lake.folder) as store:
        lake.env |= store.variables
        yield store


def upload(lake, store, key, radius=5):
    store.client("s3").upload_file(discs.cine(lake.folder / "film.cine", radius), "bucket", key)


def videos(lake, *options):
    return lake.values("SELECT video FROM videos ORDER BY 1", *options)


def test_a_location_is_literal(lake, store):
    prefixes = ["#1", "#2", "a%20b", "a b", "why?"]
    for radius, prefix in enumerate(prefixes, 3):
        upload(lake, store, f"shots/{prefix}/r{radius}.cine", radius)
    for radius, prefix in enumerate(prefixes, 3):
        location = f"--lake=s3://bucket/lakes/{prefix}"
        lake.run("ingest", f"s3://bucket/shots/{prefix}", location)
        assert videos(lake, location) == [f"r{radius}"]


def test_a_key_that_cannot_be_named_fails_alone(lake, store):
    upload(lake, store, "incoming/a.cine")

    def with_odd_keys(request):
        """MinIO stores no such key, as S3 does."""
        status, headers, body = request.forward()
        if entry := re.search(rb"<Contents>.*?</Contents>", body):
            odd = [entry[0].replace(b"/a.cine", name) for name in (b"//b.cine", b"/logs//notes.txt")]
            body = body.replace(entry[0], entry[0].join(odd))
            headers = {name: value for name, value in headers.items() if name.lower() != "content-length"}
        request.reply(status, headers, body)

    with proxy(store, with_odd_keys) as variables:
        result = lake.attempt("ingest", "s3://bucket/incoming", env=variables)
    assert result.returncode == 1 and "s3://bucket/incoming//b.cine: a key with `//`" in result.stdout
    assert "notes.txt" not in result.stdout and videos(lake) == ["a"]


def test_a_request_is_signed_anew_during_an_outage(lake, store):
    lake.env["FRAMELAKE_LAKE"] = "s3://bucket/lake"
    lake.run("ingest", discs.cine(lake.folder / "a.cine"))
    first_signed, renewals = {}, []

    def down_until_signed_anew(request):
        """A client that kept to a request's first signature would never get through, as if that had expired."""
        signed = request.headers["x-amz-date"]
        if first_signed.setdefault((request.command, request.path), signed) != signed:
            renewals.append(request.path)
        return request.relay() if renewals else request.refuse(503, "SlowDown")

    with proxy(store, down_until_signed_anew) as variables:
        result = lake.run("sql", "--format=csv", "--wait=30s", "SELECT count(*) AS n FROM videos", env=variables)
    assert result.stdout.split() == ["n", "1"] and renewals


def test_a_store_that_forbids_missing_keys_takes_a_whole_job(lake, store):
    upload(lake, store, "incoming/a.cine")
    (lake.folder / "job.toml").write_text(JOB + STEPS)
    hidden = []

    def like_ceph(request):
        status, headers, body = request.forward()
        is_hidden = any(part in request.path for part in hidden) and "list-type" not in request.path
        if status == 404 or is_hidden:
            return request.refuse(403, "AccessDenied")
        request.reply(status, headers, body)

    with proxy(store, like_ceph) as variables:
        lake.env |= variables | {"FRAMELAKE_LAKE": "s3://bucket/lake"}
        for new in [["a"], []]:
            assert json.loads(lake.run("run", "job.toml", "--format=json").stdout)["ingest"][0]["new"] == new
        assert lake.value("SELECT fragments FROM shots") == 3
        hidden.append("manifests/")
        assert "AccessDenied" in lake.refuse("status")


def test_a_job_ingests_a_large_film_before_it_fetches_the_next(lake, store):
    for radius, name in enumerate("ab", 4):
        upload(lake, store, f"incoming/{name}.cine", radius)
    (lake.folder / "job.toml").write_text(JOB)
    versions = {}

    def with_large_sizes(request):
        status, headers, body = request.forward()
        if "list-type" in request.path:
            body = re.sub(rb"<Size>\d+</Size>", b"<Size>700000000</Size>", body)
            headers = {name: value for name, value in headers.items() if name.lower() != "content-length"}
        elif request.path.endswith(".cine"):
            versions[request.path[-6]] = lake.version()
        request.reply(status, headers, body)

    with proxy(store, with_large_sizes) as variables:
        lake.run("run", "job.toml", env=variables)
    assert versions == {"a": 0, "b": 1}


def test_a_header_beside_a_sequence_is_fetched_with_it(lake, store):
    discs.pngs(lake.folder, "shot", dict(enumerate(discs.masks())))
    for file in (lake.folder / "shot").iterdir():
        store.client("s3").upload_file(file, "bucket", f"incoming/shot/drop_{file.name}")
    header = b"Record Rate(fps) : 750\nFile Format : Png\n"
    store.client("s3").put_object(Bucket="bucket", Key="incoming/shot/drop.cih", Body=header)
    lake.run("ingest", "s3://bucket/incoming")
    assert lake.rows("SELECT video, fps FROM videos") == [("shot", 750)]
