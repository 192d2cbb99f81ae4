PYTHON ?= python3
VENV := .venv
TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
DEMO := $(TARGET)/demo
FRAMELAKE := $(TARGET)/debug/framelake
MODELS := $(TARGET)/models
UNTRAINED := $(MODELS)/untrained/compact/model.toml
GPU_VENV := $(TARGET)/gpu-venv
DEVICE := cuda
FRAMES := 100000
GPU_FRAMES := 20000
TRAINING_DEVICE := cpu
# The number of pytest processes.
WORKERS := 2
STUDIES := nuclei thermal campaigns ensemble volumes classifier finetune distil teacher
# One thread, since the count changes the rounding and so the model.
TRAINING := PATH="$(TARGET)/release:$(abspath $(VENV))/bin:$$PATH" OMP_NUM_THREADS=1

export ORT_DISABLE_TELEMETRY := 1
# A demo or a test must never reach the user's own lake or cluster.
unexport FRAMELAKE_LAKE FRAMELAKE_CLUSTER

.PHONY: build release wheel demo test-venv test test-rust test-python test-seeds test-queries lint format docs builtin-model
.PHONY: images test-containers test-wheel
.PHONY: bench bench-speed bench-files bench-masks bench-latency bench-growth bench-tracks bench-scale bench-faults
.PHONY: bench-viewer bench-python
.PHONY: bench-features bench-shots bench-memory bench-archive bench-gpu bench-shortcuts bench-models $(addprefix bench-,$(STUDIES))

build:
	cargo build --locked

release: $(VENV)/demo.done
	cargo build --locked --release

demo: build $(VENV)/demo.done
	rm -rf "$(DEMO)"
	"$(FRAMELAKE)" demo "$(DEMO)"

wheel: $(VENV)/demo.done
	$(VENV)/bin/pip install --quiet maturin
	$(VENV)/bin/python tools/bundle_onnxruntime.py
	$(VENV)/bin/maturin build --release --out "$(TARGET)/wheels"

test-venv: $(VENV)/test.done $(VENV)/gpu-wheels.done

test: test-rust test-python

test-rust: build $(VENV)/demo.done
	cargo test --locked --workspace

test-python: build test-venv
	FRAMELAKE_BINARY="$(FRAMELAKE)" $(VENV)/bin/pytest --numprocesses=$(WORKERS)

# The example notebook, in an environment that has the wheel and no other framelake.
test-wheel: wheel build $(VENV)/test.done
	$(PYTHON) -m venv --clear "$(TARGET)/wheel-venv"
	"$(TARGET)/wheel-venv/bin/pip" install --quiet "$$(ls -t "$(TARGET)"/wheels/*.whl | head -n 1)" h5py ipykernel matplotlib nbclient pandas
	FRAMELAKE_WHEEL_PYTHON="$(TARGET)/wheel-venv/bin/python" $(VENV)/bin/pytest tests/python/test_notebook.py -k hdf5

# The faulty store with 10,000 seeds, where `make test` has 200.
test-seeds:
	FRAMELAKE_SEEDS=0..10000 cargo test --locked --release --test integration no_committed_data -- --nocapture

# 5,000 generated queries on both engines, where `make test` has 300.
test-queries: release $(VENV)/test.done
	FRAMELAKE_QUERIES=5000 FRAMELAKE_BINARY="$(TARGET)/release/framelake" $(VENV)/bin/pytest tests/python/test_cluster.py -k generated

# These two need root, podman, runc and mmdebstrap. The second also needs kubectl and MinIO, which .ci/run installs.
images: release $(VENV)/demo.done
	$(VENV)/bin/python benches/images.py "$(TARGET)/release/framelake"

test-containers: images test-venv
	PATH="$(TARGET)/tools/bin:$$PATH" PYTHONPATH=tests/python $(VENV)/bin/python benches/containers.py $(FRAMES)

lint: $(VENV)/test.done
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/ruff check
	$(VENV)/bin/mypy
	$(VENV)/bin/python tools/layers.py

format: $(VENV)/test.done
	cargo fmt --all
	$(VENV)/bin/ruff format

docs: build
	"$(FRAMELAKE)" functions > docs/functions.md

# One at a time, and all of them, whichever miss their targets.
bench:
	$(MAKE) --keep-going --jobs=1 $(addprefix bench-,speed features files python masks latency growth memory tracks viewer scale faults)

bench-speed: release $(UNTRAINED)
	$(VENV)/bin/pip install --quiet daft
	$(VENV)/bin/python benches/speed.py "$(TARGET)/release/framelake" "$(MODELS)/untrained"

bench-files: release $(VENV)/test.done
	$(VENV)/bin/python benches/files.py "$(TARGET)/release/framelake"

bench-python: release $(VENV)/test.done
	$(VENV)/bin/python benches/arrays.py "$(TARGET)/release/framelake"

bench-features: release $(VENV)/test.done
	$(VENV)/bin/python benches/features.py "$(TARGET)/release/framelake"

bench-masks:
	cargo bench --locked --package framelake-analysis --bench masks

bench-latency: release $(VENV)/test.done
	PATH="$(TARGET)/tools/bin:$$PATH" PYTHONPATH=tests/python $(VENV)/bin/python benches/latency.py "$(TARGET)/release/framelake"

bench-growth: release $(VENV)/test.done
	$(VENV)/bin/python benches/growth.py "$(TARGET)/release/framelake"

bench-memory: release $(VENV)/test.done
	$(VENV)/bin/python benches/memory.py "$(TARGET)/release/framelake"

bench-archive: release $(VENV)/test.done
	$(VENV)/bin/python benches/growth.py "$(TARGET)/release/framelake" $(FRAMES)

# The GPU's wheel has the CPU's files, so it gets an environment of its own. TensorRT must be on the library path.
bench-gpu: release $(GPU_VENV)/done
	VIRTUAL_ENV="$(GPU_VENV)" $(MAKE) $(MODELS)/unet.done TRAINING_DEVICE=auto
	VIRTUAL_ENV="$(GPU_VENV)" $(VENV)/bin/python benches/gpu.py "$(TARGET)/release/framelake" "$$(ls -d "$(MODELS)"/unet/*/ | tail -n 1)" $(DEVICE) $(GPU_FRAMES)

$(GPU_VENV)/done:
	$(PYTHON) -m venv "$(GPU_VENV)"
	"$(GPU_VENV)/bin/pip" install --quiet "onnxruntime-gpu[cuda,cudnn]"
	touch $@

$(UNTRAINED): benches/untrained.py | release $(VENV)/test.done
	$(VENV)/bin/python benches/untrained.py "$(TARGET)/release/framelake" "$(MODELS)/untrained"

bench-tracks: release $(VENV)/test.done
	$(VENV)/bin/pip install --quiet trackpy numba pandas
	PYTHONPATH=tests/python $(VENV)/bin/python benches/tracks.py "$(TARGET)/release/framelake"

bench-shots: release $(VENV)/test.done
	$(VENV)/bin/python benches/shots.py "$(TARGET)/release/framelake"

# This one needs Chromium and its driver.
bench-viewer: release $(VENV)/test.done
	PYTHONPATH=tests/python $(VENV)/bin/python benches/viewer.py "$(TARGET)/release/framelake"

bench-scale: release $(VENV)/test.done
	$(VENV)/bin/python benches/scale.py "$(TARGET)/release/framelake"

bench-faults: release $(VENV)/test.done
	$(VENV)/bin/python benches/faults.py "$(TARGET)/release/framelake"

# These train models. An interrupted one resumes.
bench-models: $(MODELS)/unet.done
	$(VENV)/bin/python benches/models.py "$(TARGET)/release/framelake" "$(MODELS)/lake"

bench-shortcuts: $(MODELS)/unet.done
	$(VENV)/bin/python benches/shortcuts.py "$(TARGET)/release/framelake" "$$(ls "$(MODELS)"/unet/*/model.toml | tail -n 1)"

$(addprefix bench-,$(STUDIES)): bench-%: release $(VENV)/test.done
	$(TRAINING) python benches/$*.py "$(MODELS)/$*"

builtin-model: $(VENV)/test.done
	cargo build --locked --release --package framelake-analysis --example crops
	$(TRAINING) python -m framelake.train.builtin "$(TARGET)/release/examples/crops" "$(MODELS)/builtin"
	cp "$(MODELS)"/builtin/model.* src/model/builtin/

$(MODELS)/shots.done: | release $(VENV)/test.done
	$(TRAINING) python jobs/train/simulate_shots.py "$(MODELS)/lake"
	touch $@

$(MODELS)/unet.done: $(MODELS)/shots.done jobs/train/unet.toml | release
	$(TRAINING) framelake-train jobs/train/unet.toml --lake "$(MODELS)/lake" --runs "$(MODELS)/unet" --device $(TRAINING_DEVICE)
	touch $@

$(VENV)/demo.done: requirements.txt
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet -r $<
	touch $@

$(VENV)/test.done: tests/requirements.txt python/pyproject.toml $(VENV)/demo.done
	$(VENV)/bin/pip install --quiet -r $<
	touch $@

# Tests run these builds of the CUDA provider over mock libraries, which need the runtime's headers.
# Where pip has none for the machine, those tests are skipped.
$(VENV)/gpu-wheels.done: $(VENV)/demo.done
	rm -rf $(VENV)/gpu-wheels
	-for wheel in onnxruntime-gpu==1.32.0 onnxruntime-gpu==1.28.0 nvidia-cuda-runtime==13.*; do \
	    $(VENV)/bin/pip install --quiet --no-deps --target "$(VENV)/gpu-wheels/$${wheel%.*}" "$$wheel" || exit; \
	done && touch $@
