PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-floors test-passes lint typecheck bench bench-tasks fuzz devices operators

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.installed-dev: $(VENV)/.installed
	$(BIN)/pip install --quiet --editable '.[dev,micro,qnn]'
	touch $@

# Only a CPU build has this version, so pip cannot fetch gigabytes of CUDA. Without one, PyTorch's tests are skipped.
$(VENV)/.installed-torch: $(VENV)/.installed-dev
	-$(BIN)/pip install --quiet 'torch==2.13.0+cpu' && $(BIN)/pip install --quiet --editable '.[torch]'
	touch $@

demo: $(VENV)/.installed
	$(BIN)/python examples/digits/demo.py

# A software GPU driver and LiteRT.js. Without them, the GPU's tests run on a simulation and the browser's is skipped.
VULKAN := $(abspath build/vulkan)
ON_GPU = $(if $(wildcard $(VULKAN)),VK_DRIVER_FILES=$(VULKAN)/share/vulkan/icd.d/lvp_icd.x86_64.json LD_LIBRARY_PATH=$(VULKAN)/lib)
build/vulkan:
	micromamba create --quiet --yes --prefix $(VULKAN) --channel conda-forge mesa-lavapipe libvulkan-loader
build/web:
	npm install --silent --prefix $@ @litertjs/core

# Each core has a worker of its own, so idle threads would only spin.
ONE_THREAD := OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1
test: $(VENV)/.installed-torch
	$(BIN)/python -m compileall -q qcompiler passes backends # where Python may not cache them, each child would compile them
	$(ON_GPU) $(ONE_THREAD) $(BIN)/pytest --quiet --numprocesses auto

# The oldest release of each dependency that pyproject.toml allows. Old PyTorch would bring CUDA, so it is left out.
FLOORS ?= build/floors
test-floors:
	$(PYTHON) -m venv --clear $(FLOORS)
	$(FLOORS)/bin/pip install --quiet uv
	$(FLOORS)/bin/uv pip install --quiet --system-certs --python $(FLOORS) --resolution lowest-direct --editable '.[dask,heic,micro]'
	$(FLOORS)/bin/pip install --quiet hypothesis psutil pytest pytest-xdist
	$(FLOORS)/bin/pytest --quiet --numprocesses auto

# The scoreboard, its models and its data are kept outside this repository.
SUITE ?= ../shared/bench
WORK ?= build/bench
bench: $(VENV)/.installed
	$(BIN)/pip install --quiet uv --requirement $(SUITE)/requirements.txt
	$(BIN)/python -m compileall -q qcompiler passes backends # as the peers are
	PATH="$(abspath $(BIN)):$$PATH" benchmarks/run.sh $(SUITE) $(WORK)

# After `make bench`. MIRRORS names the repositories that the suite's check_tasks.py reads. It takes about two hours.
bench-tasks: $(VENV)/.installed-torch
	$(BIN)/uv pip install --quiet --python $(WORK)/envs/torch/bin/python litert-torch==0.10.0
	PATH="$(abspath $(BIN)):$$PATH" python benchmarks/tasks.py $(SUITE) $(WORK) docs

FUZZ ?= --graphs 5000
fuzz: $(VENV)/.installed-dev
	$(ON_GPU) $(BIN)/python -m tests.fuzz $(FUZZ)

devices: $(VENV)/.installed-dev
	BIN=$(BIN) .ci/devices $(DEVICES)

test-passes: $(VENV)/.installed-dev
	$(BIN)/python -m tests.without_each_pass

operators: $(VENV)/.installed-dev
	$(BIN)/python -m tests.docs.operator_table

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

# mypy cannot follow the package mapping, so it checks a copy in the installed shape.
typecheck: $(VENV)/.installed-dev
	rm -rf build/typecheck && mkdir -p build/typecheck
	cp -r qcompiler build/typecheck/ && cp -r passes backends build/typecheck/qcompiler/
	cd build/typecheck && $(abspath $(BIN))/mypy --config-file ../../pyproject.toml --cache-dir ../mypy qcompiler
