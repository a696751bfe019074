PYTHON ?= python3
VENV ?= .venv
# Many tests mostly wait, so even two cores serve three.
TEST_JOBS ?= 3
TRACES ?= ../shared/traces/kineto/amd-resnet-mi300-4rank
BUNDLE ?= dist/hpcprof
FROM ?= .
BIN := $(abspath $(VENV))/bin
SOURCES := pyproject.toml CMakeLists.txt $(shell find hpcprof src_cpp -type f -not -name '*.pyc')
NATIVE := $(shell find hpcprof src_cpp tests analysis -name '*.[ch]pp' -o -name '*.[ch]' -o -name '*.cu')
# The demo and the tests run on one machine, with the MPI that pip installed.
MPIEXEC := "$(BIN)/mpiexec" -iface lo

.PHONY: help demo test lint format benchmark benchmark-import benchmark-page clean
.PHONY: bundle install install-check gpu-check gpu-check-prepare

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-18s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

demo: $(VENV)/demo.installed ## Record a small MPI and OpenCL job with one slow rank, and print its report
	rm -rf build/demo
	$(MPIEXEC) -n 4 "$(BIN)/hpcprof" -o build/demo "$(BIN)/python" analysis/demo.py
	"$(BIN)/hpcprof" merge build/demo

test: $(VENV)/test.installed ## Run all the tests
	rm -rf build/ranks
	$(MPIEXEC) -n 3 "$(BIN)/hpcprof" -o build/ranks "$(BIN)/pytest" -q --with-mpi -p no:cacheprovider tests/ranks
	"$(BIN)/pytest" -q -n $(TEST_JOBS) --dist loadfile --no-loadscope-reorder

lint: $(VENV)/lint.installed ## Check style and types
	"$(BIN)/ruff" check
	"$(BIN)/ruff" format --check
	"$(BIN)/mypy"
	@"$(BIN)/clang-format" --dry-run --Werror $(NATIVE)

format: $(VENV)/lint.installed ## Format the sources
	"$(BIN)/ruff" format
	@"$(BIN)/clang-format" -i $(NATIVE)

benchmark: $(VENV)/test.installed ## Measure the cost of a region, of a long job, of the recorder and of an MPI call
	"$(BIN)/python" analysis/benchmarks/region_overhead.py
	"$(BIN)/python" analysis/benchmarks/long_job.py
	"$(BIN)/python" analysis/benchmarks/recorder_cost.py
	"$(BIN)/python" analysis/benchmarks/mpi_overhead.py

benchmark-import: $(VENV)/test.installed ## Measure an import's memory, and its speed on the PyTorch traces in TRACES
	"$(BIN)/python" analysis/benchmarks/import_memory.py
	"$(BIN)/python" analysis/benchmarks/import_speed.py "$(TRACES)"

benchmark-page: $(VENV)/test.installed demo ## Measure the page of a job of 4,096 ranks against the demo's
	rm -rf build/large
	"$(BIN)/python" analysis/benchmarks/generate_job.py build/large --ranks 4096 --steps 20 --ranks-per-node 8
	"$(BIN)/hpcprof" merge build/large >/dev/null
	"$(BIN)/python" analysis/benchmarks/page_speed.py build/demo build/large

bundle: ## Build one folder with its own Python, for containers and nodes' disks, in BUNDLE (needs micromamba or conda)
	$(PYTHON) packaging/bundle.py "$(BUNDLE)"

# Only the command is in bin, so that the module hides no other Python. FROM may be a wheel, an sdist or a git URL.
# Without -I, pip would count on packages that a loaded module has put on PYTHONPATH.
install: ## Install for a site in PREFIX, with a module file
	$(if $(PREFIX),,$(error Say where: make install PREFIX=FOLDER))
	$(PYTHON) -m venv "$(PREFIX)/venv"
	"$(PREFIX)/venv/bin/python" -I -m pip install --quiet "$(FROM)"
	mkdir -p "$(PREFIX)/bin" "$(PREFIX)/share/modulefiles/hpcprof"
	ln -sf ../venv/bin/hpcprof "$(PREFIX)/bin/hpcprof"
	version=$$("$(PREFIX)/bin/hpcprof" --version) && \
	  cp packaging/modulefile "$(PREFIX)/share/modulefiles/hpcprof/$${version#hpcprof }"

install-check: $(VENV)/test.installed bundle ## Try a wheel, an sdist and a git URL on the oldest and newest Python
	TEST_BUNDLE="$(BUNDLE)" "$(BIN)/pytest" -v tests/installs tests/integration/test_bundle.py

gpu-check: ## On a node with a GPU: record programs whose counts are known, and print a pass or fail table
	@PYTHONPATH=analysis $(PYTHON) -m gpu_check.start check

gpu-check-prepare: ## Fetch what gpu-check needs, for a node with no network (NODE_PYTHON=3.12 if it differs)
	@PYTHONPATH=analysis $(PYTHON) -m gpu_check.start prepare $(NODE_PYTHON)

clean: ## Remove what these targets made
	rm -rf build dist $(VENV)

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

# A real install, not an editable one, so that the tests see what users get. CMAKE_ARGS reaches the build.
$(VENV)/%.installed: $(SOURCES) $(VENV)/pyvenv.cfg
	"$(BIN)/python" -m pip install --quiet '.[$*]'
	touch $@
