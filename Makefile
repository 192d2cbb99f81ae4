PYTHON ?= python3
VENV := .venv
TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
DEMO := $(TARGET)/demo
FRAMELAKE := $(TARGET)/debug/framelake

export ORT_DISABLE_TELEMETRY := 1
# A demo or a test must never reach the user's own lake or cluster.
unexport FRAMELAKE_LAKE FRAMELAKE_CLUSTER

.PHONY: build release demo test test-unet test-seeds lint format docs bench bench-labels bench-tracks bench-scale bench-faults

build:
	cargo build --locked

release: $(VENV)/demo.done
	cargo build --locked --release

demo: build $(VENV)/demo.done
	rm -rf "$(DEMO)"
	PATH="$(TARGET)/debug:$(abspath $(VENV))/bin:$$PATH" sh demo/run.sh "$(DEMO)"

test: build $(VENV)/test.done
	cargo test --locked
	FRAMELAKE_BINARY="$(FRAMELAKE)" $(VENV)/bin/pytest

# Downloads PyTorch, which takes several gigabytes.
test-unet: build $(VENV)/test.done
	$(VENV)/bin/pip install --quiet torch segmentation-models-pytorch onnxscript
	FRAMELAKE_BINARY="$(FRAMELAKE)" $(VENV)/bin/pytest -m unet -s

# The faulty store with 10,000 seeds, where `make test` has 200.
test-seeds:
	FRAMELAKE_SEEDS=0..10000 cargo test --locked --release --test integration no_committed_data -- --nocapture

lint: $(VENV)/test.done
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/ruff check
	$(VENV)/bin/mypy

format: $(VENV)/test.done
	cargo fmt
	$(VENV)/bin/ruff format

docs: build
	"$(FRAMELAKE)" functions > docs/functions.md

bench: bench-labels bench-tracks bench-scale bench-faults

bench-labels: release $(VENV)/test.done
	$(VENV)/bin/python benches/labels.py "$(TARGET)/release/framelake"

bench-tracks: release $(VENV)/test.done
	$(VENV)/bin/pip install --quiet trackpy numba pandas
	PYTHONPATH=tests/python $(VENV)/bin/python benches/tracks.py "$(TARGET)/release/framelake"

bench-scale: release $(VENV)/test.done
	$(VENV)/bin/python benches/scale.py "$(TARGET)/release/framelake"

bench-faults: release $(VENV)/test.done
	$(VENV)/bin/python benches/faults.py "$(TARGET)/release/framelake"

$(VENV)/demo.done: demo/requirements.txt
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet -r $<
	touch $@

$(VENV)/test.done: tests/requirements.txt $(VENV)/demo.done
	$(VENV)/bin/pip install --quiet -r $<
	touch $@
