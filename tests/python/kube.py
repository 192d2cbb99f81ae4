"""A real Kubernetes control plane on loopback, and a stand-in for the kubelet that runs a pod as a plain process."""

import contextlib
import json
import os
import re
import subprocess
from base64 import b64decode

import yaml
from conftest import program
from harness import BINARY, wait_for
from servers import free_port, running


@contextlib.contextmanager
def daemon(folder, name, *arguments):
    with open(folder / f"{name}.log", "w") as log:
        command = [program(name), *arguments]
        process = subprocess.Popen(command, cwd=folder, env={"HOME": str(folder)}, stdout=log, stderr=log)
    with running(process):
        yield process
        # It has nothing to save, and some take long to leave.
        process.kill()


class Kube(contextlib.ExitStack):
    """etcd, the API server, and the controllers that make pods. It has no node, so no image is ever pulled."""

    def __init__(self, lake):
        super().__init__()
        self.folder, self.program, self.config = lake.folder, program("kubectl"), lake.folder / "kubeconfig"
        # Any certificate will do. This one, which is not the pods', serves, signs and logs in.
        lake.run("credentials", "pki")
        authority, certificate, key = (str(self.folder / "pki" / name) for name in ["ca.crt", "tls.crt", "tls.key"])
        port, etcd, peer = free_port(), f"http://127.0.0.1:{free_port()}", f"http://127.0.0.1:{free_port()}"
        server = f"https://127.0.0.1:{port}"
        cluster = {"server": server, "certificate-authority": authority, "tls-server-name": "framelake"}
        config = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"client-certificate": certificate, "client-key": key}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": "framelake"}}],
            "current-context": "test",
        }
        self.config.write_text(yaml.safe_dump(config))
        with contextlib.ExitStack() as on_failure:
            on_failure.push(self)
            self.start(
                "etcd",
                f"--listen-client-urls={etcd}",
                f"--advertise-client-urls={etcd}",
                f"--listen-peer-urls={peer}",
                f"--initial-advertise-peer-urls={peer}",
                f"--initial-cluster=default={peer}",
            )
            self.start(
                "kube-apiserver",
                f"--etcd-servers={etcd}",
                f"--secure-port={port}",
                "--bind-address=127.0.0.1",
                "--advertise-address=127.0.0.1",
                # It would refuse to publish a loopback address.
                "--endpoint-reconciler-type=none",
                "--service-cluster-ip-range=127.255.0.0/24",
                f"--client-ca-file={authority}",
                f"--tls-cert-file={certificate}",
                f"--tls-private-key-file={key}",
                f"--service-account-issuer={server}",
                f"--service-account-key-file={certificate}",
                f"--service-account-signing-key-file={key}",
            )
            wait_for(lambda: self.attempt("get", "--raw=/readyz").returncode == 0)
            self.start(
                "kube-controller-manager",
                f"--kubeconfig={self.config}",
                "--controllers=deployment,replicaset,job,serviceaccount",
                "--secure-port=0",
                "--leader-elect=false",
            )
            on_failure.pop_all()

    def start(self, name, *arguments):
        self.enter_context(daemon(self.folder, name, *arguments))

    def attempt(self, *arguments, stdin=""):
        command = [self.program, f"--kubeconfig={self.config}", *map(str, arguments)]
        options = dict(cwd=self.folder, env={"HOME": str(self.folder)}, input=stdin, timeout=60)
        return subprocess.run(command, capture_output=True, text=True, **options)

    def run(self, *arguments, **options):
        result = self.attempt("--warnings-as-errors", *arguments, **options)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def get(self, *arguments):
        return json.loads(self.run("get", *arguments, "--output=json"))

    def pods(self, selector):
        return self.get("pods", f"--selector={selector}")["items"]

    def new_pod(self, selector):
        """Waits for a pod that nothing has run yet."""
        return wait_for(lambda: [pod for pod in self.pods(selector) if pod["status"]["phase"] == "Pending"])[0]

    def set_status(self, pod, **status):
        patch = json.dumps({"status": status})
        self.run("patch", "pod", pod["metadata"]["name"], "--subresource=status", "--patch", patch)


def address(host):
    """Pods keep their own ports, so each gets a loopback address that no other test run has."""
    return f"127.{1 + os.getpid() // 256 % 254}.{os.getpid() % 256}.{host}"


class Container:
    """A pod's command, environment, volumes and probes, as the API server has them.

    Mount points become folders, the pod's own addresses and the Service's name become loopback addresses, and each key
    of `changes` becomes its value.
    """

    def __init__(self, kube, lake, pod, ip, changes=None):
        self.kube, self.pod, self.ip = kube, pod, ip
        (self.spec,) = pod["spec"]["containers"]
        self.root = lake.folder / pod["metadata"]["name"]
        self.changes = {"0.0.0.0": ip, "127.0.0.1": ip, **self.services(), **(changes or {})}
        for mount in self.spec["volumeMounts"]:
            self.changes[mount["mountPath"]] = str(self.mount(mount))

        self.env = lake.env | {"HOME": str(self.root / "read-only"), "TMPDIR": self.changes["/tmp"]}
        for source in self.spec["envFrom"]:
            self.env |= self.secret(source["secretRef"]["name"])
        for variable in self.spec["env"]:
            if "value" in variable:
                self.env[variable["name"]] = self.localise(variable["value"])
            else:
                self.env[variable["name"]] = {"status.podIP": ip}[variable["valueFrom"]["fieldRef"]["fieldPath"]]
        # Without these it would turn to Amazon.
        assert self.env["AWS_ENDPOINT_URL"].startswith("http://127.0.0.1:") and self.env["AWS_SECRET_ACCESS_KEY"]

    def services(self):
        for_name = {}
        for service in self.kube.get("services")["items"]:
            selector = ",".join(map("=".join, service["spec"]["selector"].items()))
            (port,), (pod,) = service["spec"]["ports"], self.kube.pods(selector)
            ip = self.ip if pod["metadata"]["name"] == self.pod["metadata"]["name"] else pod["status"]["podIP"]
            for_name[f"{service['metadata']['name']}:{port['port']}"] = f"{ip}:{port['targetPort']}"
        return for_name

    def secret(self, name):
        return {key: b64decode(value).decode() for key, value in self.kube.get("secret", name)["data"].items()}

    def mount(self, mount):
        (volume,) = [volume for volume in self.pod["spec"]["volumes"] if volume["name"] == mount["name"]]
        files = {}
        if "secret" in volume:
            files = self.secret(volume["secret"]["secretName"])
        elif "configMap" in volume:
            texts = self.kube.get("configmap", volume["configMap"]["name"])["data"]
            files = {name: self.localise(text) for name, text in texts.items()}
        folder = self.root / mount["mountPath"].lstrip("/")
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (folder / name).write_text(text)
        return folder

    def localise(self, text):
        return re.sub("|".join(map(re.escape, self.changes)), lambda found: self.changes[found[0]], text)

    def command(self, words):
        name, *arguments = map(self.localise, words)
        assert name == "framelake"
        return [BINARY, *arguments]

    @contextlib.contextmanager
    def running(self):
        command = self.command(self.spec["command"])
        command = [re.sub(r"\$\((\w+)\)", lambda name: self.env[name[1]], str(word)) for word in command]
        # A pod's log has both streams.
        with open(self.root / "log", "w") as log:
            self.process = subprocess.Popen(command, cwd=self.env["TMPDIR"], env=self.env, stdout=log, stderr=log)
        with running(self.process):
            self.kube.set_status(self.pod, phase="Running", podIP=self.ip, podIPs=[{"ip": self.ip}])
            yield self
        assert not (self.root / "read-only").exists()

    def passes(self, probe):
        command, seconds = self.command(self.spec[probe]["exec"]["command"]), self.spec[probe]["timeoutSeconds"]
        return subprocess.run(command, env=self.env, capture_output=True, timeout=seconds).returncode == 0

    def finish(self, **status):
        """Waits for the process, tells the API server how it ended, and gives its exit status."""
        code = self.process.wait(120)
        state = {"terminated": {"exitCode": code}}
        container = dict(name=self.spec["name"], image=self.spec["image"], state=state)
        self.kube.set_status(self.pod, phase="Failed" if code else "Succeeded", containerStatuses=[container], **status)
        return code

    def log(self):
        """Every line must be JSON, and none may hold the storage secret."""
        text = (self.root / "log").read_text()
        assert self.env["AWS_SECRET_ACCESS_KEY"] not in text
        return [json.loads(line) for line in text.splitlines()]
