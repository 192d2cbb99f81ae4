"""The manifests in k8s/, applied to a real API server, and their pods' commands run against the binary."""

import contextlib
import copy
import csv
import json
import shutil
import tomllib
import types
import urllib.parse
import urllib.request

import boto3
import pytest
import yaml
from harness import BUILTIN_CARD, PROJECT, Lake, wait_for
from kube import Container, Kube, address, daemon
from servers import KEY, SECRET, free_port, minio

K8S = PROJECT / "k8s"
COMPONENT = "app.kubernetes.io/component"
FRAMES = 30


@pytest.fixture(scope="module")
def kube(tmp_path_factory):
    with Kube(Lake(tmp_path_factory.mktemp("kube"))) as kube:
        kube.run("apply", "--validate=strict", "--kustomize", K8S)
        yield kube


@pytest.fixture(scope="module")
def site(kube, minio_program, tmp_path_factory):
    """What the manual has a user set up: the secrets, a model, and a film and its sheet in the bucket."""
    folder = tmp_path_factory.mktemp("site")
    with minio(minio_program, folder) as aws:
        lake, user = Lake(folder), Lake(folder, FRAMELAKE_LAKE="s3://bucket/lake", **aws)
        user.run("credentials", "credentials")
        (folder / "storage.env").write_text("".join(f"{name}={value}\n" for name, value in aws.items()))
        kube.run("create", "secret", "generic", "credentials", f"--from-file={folder}/credentials")
        kube.run("create", "secret", "generic", "storage", f"--from-env-file={folder}/storage.env")
        user.run("model", "add", "plume", BUILTIN_CARD)
        user.run("simulate", "shot.cine", f"--frames={FRAMES}", "--width=640", "--height=304", "--fragments=15")

        keys = dict(aws_access_key_id=KEY, aws_secret_access_key=SECRET)
        s3 = boto3.client("s3", "us-east-1", endpoint_url=aws["AWS_ENDPOINT_URL"], **keys)
        site = types.SimpleNamespace(user=user, folder=folder)
        site.put = lambda key, body: s3.put_object(Bucket="bucket", Key=key, Body=body)
        site.read = lambda key: s3.get_object(Bucket="bucket", Key=key)["Body"].read().decode()
        site.container = lambda *arguments: Container(kube, lake, *arguments)
        site.put("incoming/shot.cine", (folder / "shot.cine").read_bytes())
        site.put("sheets/shots.csv", "video,mm_per_px\nshot,0.1\n")
        yield site


@pytest.fixture(scope="module")
def scheduler(kube, site):
    with site.container(kube.new_pod(f"{COMPONENT}=scheduler"), address(1)).running() as scheduler:
        wait_for(lambda: scheduler.passes("readinessProbe"))
        yield scheduler


@pytest.fixture(scope="module")
def scaling(kube, tmp_path_factory):
    """KEDA's object, from a copy of k8s/ with its line switched on."""
    folder = with_component("keda", tmp_path_factory.mktemp("keda"))
    base = build(kube, K8S)
    (scaling,) = [item for item in build(kube, folder) if item not in base]
    return scaling


@pytest.fixture
def prometheus(kube, site, tmp_path):
    """Gives the rows of a query, as labels and a value."""
    text = (K8S / "prometheus.yaml").read_text()
    config = yaml.safe_load(text.replace("/etc/prometheus/secrets/framelake", f"{site.folder}/credentials"))
    (scrape,) = config["scrape_configs"]
    scrape["kubernetes_sd_configs"][0]["kubeconfig_file"] = str(kube.config)
    scrape["scrape_interval"] = "1s"
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(config))
    server, client = f"127.0.0.1:{free_port()}", urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def query(text):
        with contextlib.suppress(OSError):
            reply = json.load(client.open(f"http://{server}/api/v1/query?query={urllib.parse.quote(text)}"))
            return [(row["metric"], float(row["value"][1])) for row in reply["data"]["result"]]
        return []

    with daemon(tmp_path, "prometheus", f"--web.listen-address={server}"):
        yield query


def with_component(name, parent):
    """Copies k8s/ into `parent`, with a component's line switched on."""
    folder = shutil.copytree(K8S, parent / "k8s")
    shutil.copytree(PROJECT / "jobs", parent / "jobs")
    text = (K8S / "kustomization.yaml").read_text()
    (folder / "kustomization.yaml").write_text(text.replace(f"# - {name}", f"- {name}"))
    return folder


def build(kube, folder):
    return list(yaml.safe_load_all(kube.run("kustomize", folder)))


def templates(kube):
    for item in build(kube, K8S) + build(kube, K8S / "relabel"):
        spec = item.get("spec", {})
        if template := spec.get("jobTemplate", {"spec": spec})["spec"].get("template"):
            metadata = template["metadata"] | {"name": item["metadata"]["name"]}
            yield {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}


def admit(kube, item):
    options = ["--dry-run=server", "--validate=strict", "--warnings-as-errors", "--filename=-"]
    return kube.attempt("create", *options, stdin=json.dumps(item))


def job_pod(kube, site, name):
    # The film was uploaded only just now.
    return site.container(kube.new_pod(f"job-name={name}"), address(3), {'settle = "1m"': 'settle = "0s"'})


def verdict(kube, name):
    def ended():
        conditions = kube.get("job", name)["status"].get("conditions", [])
        return [(each["type"], each["reason"]) for each in conditions if each["type"] in ("Complete", "Failed")]

    return wait_for(ended)[0]


def summary(container):
    (summary,) = [line for line in container.log() if "level" not in line]
    return summary


def test_the_base_starts_no_job_and_holds_no_secret(kube):
    kinds = ["ConfigMap", "CronJob", "Deployment", "Deployment", "Namespace", "NetworkPolicy", "Service"]
    assert sorted(item["kind"] for item in build(kube, K8S)) == kinds
    assert sorted(item["kind"] for item in build(kube, K8S / "relabel")) == ["ConfigMap", "Job"]


@pytest.mark.parametrize(("folder", "name"), [(K8S, "nightly.toml"), (K8S / "relabel", "relabel.toml")])
def test_a_job_file_has_the_steps_from_jobs_and_the_locations_from_k8s(kube, folder, name):
    (config_map,) = [item for item in build(kube, folder) if item["kind"] == "ConfigMap"]
    steps = tomllib.loads((PROJECT / "jobs" / name).read_text())
    locations = tomllib.loads((folder / name).read_text())
    assert locations.keys() <= {"output", "ingest"} and locations["output"].startswith("s3://")
    assert tomllib.loads(config_map["data"]["job.toml"]) == steps | locations


def test_every_pod_is_admitted_as_restricted_and_a_looser_one_is_not(kube):
    wait_for(lambda: kube.get("serviceaccounts")["items"])
    pods = list(templates(kube))
    assert sorted(pod["metadata"]["name"] for pod in pods) == ["executor", "nightly", "relabel", "scheduler"]
    for pod in pods:
        assert (result := admit(kube, pod)).returncode == 0, result.stderr

    # The level below, baseline, would allow this.
    loose = copy.deepcopy(pods[0])
    del loose["spec"]["containers"][0]["securityContext"]["capabilities"]
    refusal = admit(kube, loose).stderr
    assert "Forbidden" in refusal and 'violates PodSecurity "restricted' in refusal
    misspelt = copy.deepcopy(pods[0])
    misspelt["spec"]["toleration"] = []
    assert 'unknown field "spec.toleration"' in admit(kube, misspelt).stderr


def test_every_pod_is_confined_and_may_reach_every_port(kube):
    policy = kube.get("networkpolicy", "framelake")["spec"]
    (rule,), ports = policy["ingress"], set()
    for pod in templates(kube):
        spec, (container,) = pod["spec"], pod["spec"]["containers"]
        assert spec["automountServiceAccountToken"] is False and spec["enableServiceLinks"] is False
        assert container["securityContext"]["readOnlyRootFilesystem"]
        assert all({"cpu", "memory"} <= container["resources"][kind].keys() for kind in ["requests", "limits"])
        has_gpu = "nvidia.com/gpu" in container["resources"]["limits"]
        assert has_gpu == ("gpu" in container["image"]) == (pod["metadata"]["name"] == "executor")
        for selector in [policy["podSelector"], rule["from"][0]["podSelector"]]:
            assert selector["matchLabels"].items() <= pod["metadata"]["labels"].items()
        ports |= {port["containerPort"] for port in container.get("ports", [])}
    assert ports == {port["port"] for port in rule["ports"]}


def test_with_no_gpu_only_the_executor_changes_and_it_takes_the_schedulers_image(kube, tmp_path):
    folder = with_component("no-gpu", tmp_path)
    common = folder / "common/kustomization.yaml"
    common.write_text(common.read_text().replace("newName: ", "newName: registry.example/"))
    items = {(item["kind"], item["metadata"]["name"]): item for item in build(kube, folder)}
    scheduler, executor = (items["Deployment", name] for name in ["scheduler", "executor"])
    images = [item["spec"]["template"]["spec"]["containers"][0]["image"] for item in [scheduler, executor]]
    assert images[0] == images[1] and images[0].startswith("registry.example/framelake-cpu:")
    text = json.dumps(executor)
    assert "--device=cpu" in text and "cuda" not in text and "gpu" not in text
    kube.run("apply", "--dry-run=server", "--validate=strict", "--kustomize", folder)

    common.write_text((K8S / "common/kustomization.yaml").read_text())
    base = build(kube, K8S)
    assert [item["metadata"]["name"] for item in build(kube, folder) if item not in base] == ["executor"]


def test_keda_scales_the_executors(kube, scaling):
    """The API server does not know KEDA's schema, so this checks only what the object refers to."""
    assert (scaling["kind"], scaling["metadata"]["namespace"]) == ("ScaledObject", "framelake")
    (executors,) = [
        item
        for item in build(kube, K8S)
        if (item["kind"], item["metadata"]["name"]) == ("Deployment", scaling["spec"]["scaleTargetRef"]["name"])
    ]
    assert "replicas" not in executors["spec"]


def test_an_executor_insists_on_its_gpu(kube, site, scheduler):
    (pod,) = wait_for(lambda: kube.pods(f"{COMPONENT}=executor"))
    executor = site.container(pod, address(2))
    with executor.running():
        assert executor.process.wait(60) == 1
    assert "the device cuda cannot start" in executor.log()[-1]["message"]
    assert not executor.passes("startupProbe")


def test_a_night_from_no_executors_then_a_relabel_then_a_failed_check(kube, site, scheduler, scaling, prometheus):
    def values(query):
        return [value for _, value in prometheus(query)]

    pending = scaling["spec"]["triggers"][0]["metadata"]["query"]
    wait_for(lambda: values(pending) == [0])
    assert scheduler.passes("livenessProbe")

    # The night's first pod is preempted while it waits for an executor.
    kube.run("create", "job", "night", "--from=cronjob/nightly")
    with job_pod(kube, site, "night").running() as preempted:
        wait_for(lambda: sum(values(pending)) > 0)
        preempted.process.terminate()
        assert preempted.finish(conditions=[{"type": "DisruptionTarget", "status": "True"}]) == 143
    assert "interrupted" in preempted.log()[-1]["message"]

    (pod,) = wait_for(lambda: kube.pods(f"{COMPONENT}=executor"))
    with site.container(pod, address(2), {"--device=cuda": "--device=cpu"}).running() as executor:
        wait_for(lambda: executor.passes("startupProbe") and executor.passes("readinessProbe"))
        assert executor.passes("livenessProbe")
        with job_pod(kube, site, "night").running() as night:
            assert night.finish() == 0, night.log()
        assert verdict(kube, "night")[0] == "Complete" and "failed" not in kube.get("job", "night")["status"]
        assert summary(night) == json.loads(site.read("results/summary.json"))
        assert summary(night)["ingest"][0]["new"] == [] and summary(night)["labels"][0]["frames_computed"] == FRAMES
        (shot,) = csv.DictReader(site.read("results/shots.csv").splitlines())
        assert (shot["video"], shot["mm_per_px"]) == ("shot", "0.1") and int(shot["fragments"]) > 5
        assert "<html" in site.read("results/report.html")
        area = site.user.value("SELECT sum(mask_area(mask)) FROM frames")

        card = shutil.copytree(BUILTIN_CARD.parent, site.folder / "card") / BUILTIN_CARD.name
        card.write_text(card.read_text().replace("threshold = 0.5", "threshold = 0.9"))
        site.user.run("model", "add", "plume", card)
        kube.run("apply", "--validate=strict", "--kustomize", K8S / "relabel")
        with job_pod(kube, site, "relabel").running() as relabel:
            assert relabel.finish() == 0, relabel.log()
        assert verdict(kube, "relabel")[0] == "Complete"
        assert summary(relabel) == json.loads(site.read("relabelled/summary.json"))
        assert 0 < site.user.value("SELECT sum(mask_area(mask)) FROM frames") < area
        assert site.user.rows("SELECT frames_computed, executors FROM runs") == [(FRAMES, 1)] * 2

        # A pellet too small for its fragments. Trying again would change nothing.
        site.put("sheets/shots.csv", "video,mm_per_px,pellet_diameter_mm,pellet_length_mm\nshot,0.1,0.1,0.1\n")
        kube.run("create", "job", "bad-night", "--from=cronjob/nightly")
        with job_pod(kube, site, "bad-night").running() as bad_night:
            assert bad_night.finish() == 3
        assert "more volume than its pellet" in bad_night.log()[-1]["message"]
        assert verdict(kube, "bad-night") == ("Failed", "PodFailurePolicy")
        assert len(kube.pods("job-name=bad-night")) == 1

        wait_for(lambda: values(pending) == [0] and values("framelake_frames_total") == [2 * FRAMES])
        # A single scrape can time out on a busy machine.
        wait_for(lambda: {tags["component"]: up for tags, up in prometheus("up")} == {"scheduler": 1, "executor": 1})

        # Without its scheduler an executor is not ready, but must not be restarted.
        scheduler.process.terminate()
        assert scheduler.process.wait(60) == 0 and not scheduler.passes("livenessProbe")
        wait_for(lambda: not executor.passes("readinessProbe"))
        assert executor.passes("livenessProbe")
    assert executor.process.returncode == 0
    assert all({"timestamp", "level", "message"} <= line.keys() for line in scheduler.log() + executor.log())
