PYTHON ?= python3
BIN := .venv/bin
PEERS := .venv-peers/bin
ALL_CORES := --numprocesses auto --maxprocesses 8 --dist worksteal

.PHONY: install install-blender demo docs test test-slow lint test-ui test-cluster test-peers test-engines test-stress test-install bench

install: .venv/.installed

.venv/.installed: EXTRAS = [dev,importers,cluster,unreal,cad,physics,storage,train,realistic,cuda]
.venv-peers/.installed: EXTRAS = [peers]
# Ultralytics is tested with a later PyTorch than `train` is.
.venv/.installed: TORCH = torch==2.13.0
.venv-peers/.installed: TORCH = torch==2.14.1 torchvision==0.29.1
.venv/.core .venv/.installed .venv-peers/.installed: pyproject.toml constraints.txt
	test -x $(@D)/bin/pip || $(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --constraint constraints.txt --editable ".$(EXTRAS)" $(TORCH)
	touch $@

# bpy pins its own Python and numpy: 5.0 needs Python 3.11, later releases 3.13, and none takes 3.12.
install-blender: .venv-blender/.installed

.venv-blender/.installed:
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/python -m pip install --quiet "bpy>=5.0.1,<6"
	$(@D)/bin/python -c "import bpy"
	touch $@

demo: .venv/.core
	@$(BIN)/nameframe init _out > /dev/null
	@$(BIN)/nameframe preview _out/scenarios/street.yaml _out/preview.png
	@echo "Look at _out/preview.png while the frames render."
	@$(BIN)/nameframe run _out/scenarios/street.yaml --workspace _out
	@echo
	@echo "Open $(CURDIR)/_out/street/report/index.html"

docs: install
	$(BIN)/python -m tests.support.reference
	$(BIN)/python -m tests.support.surface

test: install
	$(BIN)/pytest -q $(ALL_CORES) -m "not slow"

test-slow: install
	$(BIN)/pytest -q $(ALL_CORES) -m slow

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --platform win32 --cache-dir .mypy_cache/win32
	$(BIN)/lint-imports --no-logo

test-ui: install
	$(BIN)/pytest -q tests/ui

test-cluster: install
	$(BIN)/pytest -q tests/cluster

test-install: install
	$(BIN)/pytest -q tests/install

# TrackEval asks for opencv-python, which would overwrite the headless build. The rest is there.
.venv-peers/.trackeval: .venv-peers/.installed
	$(PEERS)/python -m pip install --quiet --constraint constraints.txt --no-deps trackeval
	touch $@

# FiftyOne needs older releases of OpenCV and others than we test with.
.venv-fiftyone/.installed:
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/python -m pip install --quiet --no-compile fiftyone==1.22.1
	touch $@

test-peers: .venv-peers/.trackeval .venv-fiftyone/.installed
	$(PEERS)/pytest -q tests/peers

test-engines: install $(if $(NAMEFRAME_BLENDER),,install-blender)
	$(BIN)/pytest -q tests/engines

test-stress: install
	$(BIN)/pytest -q tests/stress --numprocesses 2 --dist loadfile

bench: .venv-peers/.installed $(if $(NAMEFRAME_BLENDER),,install-blender)
	$(PEERS)/python -m pip install --quiet --constraint constraints.txt --editable ".[peers,bench,train,realistic]"
	for file in tests/benchmarks/bench_*.py; do \
		echo "== $$file"; $(PEERS)/python -m tests.benchmarks.$$(basename $$file .py) || missed=1; \
	done; exit $${missed:-0}
