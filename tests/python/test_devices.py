"""No device is ever swapped for another in silence. These use the CPU wheel, which has no CUDA."""

import re
import subprocess

import graphs
import numpy as np
import pytest
from harness import BUILTIN, noise
from servers import Cluster

LABEL = ("label", "mask", "segment('m', image)")


@pytest.fixture
def ready(lake):
    lake.ingest_array("a", noise((2, 8, 8)))
    lake.run("model", "add", "m", graphs.save(lake.folder, graphs.brighter_than(0.5)))
    return lake


@pytest.mark.parametrize("device", ["cuda", "tensorrt"])
def test_a_device_that_cannot_start_is_an_error(ready, device):
    for command in [LABEL, ("executor", "--scheduler", "127.0.0.1:1"), ("sql", "SELECT 1")]:
        assert f"the device {device} cannot start" in ready.refuse(*command, "--device", device)
    assert ready.value("SELECT count(*) FROM runs") == 0


def test_auto_says_what_it_chose(ready):
    assert "device: cpu, chosen because no GPU was found" in ready.run(*LABEL).stderr
    assert ready.value("SELECT device FROM runs") == "cpu"


def test_auto_does_not_pass_over_an_unusable_gpu(ready):
    tool = ready.folder / "nvidia-smi"
    tool.write_text("#!/bin/sh\necho 'GPU 0: Test'\n")
    tool.chmod(0o755)
    gpu = {"PATH": str(ready.folder), "CUDA_VISIBLE_DEVICES": "0"}
    assert "a GPU is present but cannot be used" in ready.refuse(*LABEL, env=gpu)
    assert ready.value("SELECT count(*) FROM runs") == 0
    ready.run(*LABEL, "--device", "cpu", env=gpu)


def test_one_executor_feeds_several_gpus_and_gives_the_masks_of_the_cpu(lake):
    lake.run("simulate", "shot.cine", "--frames=60", "--fragments=200", "--width=650", "--height=300")
    lake.run("ingest", "shot.cine")
    lake.run("label", "plain", BUILTIN)
    lake.env["FRAMELAKE_CPU_AS_GPUS"] = "3"
    with Cluster(lake, executors=1) as cluster:
        lake.run("label", "mask", BUILTIN, cluster.option)
        lake.run("label", "again", BUILTIN, cluster.option)
        assert set(re.findall(r"GPU (\d) takes a batch", cluster.said(cluster.executors[0]))) == {"0", "1", "2"}
    masks = lake.masks("mask", "shot")
    assert masks.any() and np.array_equal(masks, lake.masks("plain", "shot"))


@pytest.mark.parametrize("keys", ["", "flips = true", "tiles = { size = [4, 4], stride = [4, 4] }"])
def test_a_gpu_that_is_out_of_memory_gets_smaller_batches(lake, keys):
    frames = noise((9, 8, 8))
    lake.ingest_array("a", frames)
    lake.run("model", "add", "m", graphs.save(lake.folder, graphs.greedy(2), card=f'output = "logit"\n{keys}'))
    assert "ran out of memory" in lake.run(*LABEL, env={"FRAMELAKE_CPU_AS_GPUS": "1"}).stderr
    assert np.array_equal(lake.masks("mask", "a"), frames / 4095 > 0.25)


def library(lake, source):
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", lake.folder / "ort.so"], input=source, check=True)
    return {"ORT_DYLIB_PATH": "ort.so"}


def test_doctor_explains_the_library(lake):
    assert "cpu: works" in lake.run("doctor").stdout
    absent = lake.attempt("doctor", env={"ORT_DYLIB_PATH": "/absent/ort.so"})
    assert absent.returncode == 1 and "/absent/ort.so: the library was not found" in absent.stdout
    old = b"""const char *version(void) { return "1.20.1"; }
        void *base[] = {0, version};
        void *OrtGetApiBase(void) { return base; }"""
    assert "version 1.20.1 is too old, and 1.23 or later" in lake.attempt("doctor", env=library(lake, old)).stdout


def test_telemetry_is_off_before_the_library_loads(lake):
    witness = b"""#include <stdio.h>
        #include <stdlib.h>
        __attribute__((constructor)) void on_load(void) { fprintf(stderr, "[%s]", getenv("ORT_DISABLE_TELEMETRY")); }"""
    assert "[1]" in lake.refuse("doctor", env=library(lake, witness) | {"ORT_DISABLE_TELEMETRY": "0"})
