PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest -n 2 --dist worksteal
BENCHES := tables area accuracy drift decoding comparison recipes checkpoints quality evaluate shapes llama chat serve serve-area nano-fast serve-fast single-port full-k3 true-size calibration estimates cores scaling serving sweep-nano sweep-speed costs predict-nano predict-k3 predict-path predict-speed axi pipeline pipeline-units netlists coverage chip-netlist chip-coverage power libraries memories tiling layout faults chip-faults random-pairs limits install seeds turnaround scale fresh
# The slow tests run in parts, each of which takes under 45 minutes.
SLOW_FOLDERS := chips core flows

.PHONY: setup demo test lint bench bench-tests $(SLOW_FOLDERS:%=bench-tests-%) bench-tests-rest $(BENCHES:%=bench-%) clean
.NOTPARALLEL:

setup: .venv/.installed
	@$(BIN)/kpugen doctor --install > /dev/null

.venv/.installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit("kpugen needs Python 3.11 or later: run make PYTHON=python3.11" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@echo "Running the cycle model and the exact model once, so that Numba compiles them"
	@$(BIN)/kpugen predict nano-lite > /dev/null
	@$(BIN)/kpugen run k3-mini --engine exact > /dev/null
	@touch $@

demo: setup
	$(BIN)/kpugen demo

test: lint
	$(PYTEST) -m "not slow"

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright

# A part that misses a limit fails, and the others still run.
bench:
	$(MAKE) --keep-going bench-tests $(BENCHES:%=bench-%)

bench-tests: $(SLOW_FOLDERS:%=bench-tests-%) bench-tests-rest

$(SLOW_FOLDERS:%=bench-tests-%): bench-tests-%: setup
	$(PYTEST) -m slow tests/$*

bench-tests-rest: setup
	$(PYTEST) -m slow $(SLOW_FOLDERS:%=--ignore=tests/%)

$(BENCHES:%=bench-%): bench-%: setup
	$(BIN)/python -m bench $*

clean:
	rm -rf build
