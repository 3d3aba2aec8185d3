# Each target installs what it needs into .venv.
PYTHON ?= python3
BIN := .venv/bin
TEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile -p no:benchmark
BENCH := $(BIN)/pytest --quiet --benchmark-timer=time.process_time

# What `baseline` and `regression` time, and the slowdown at which `regression` fails.
TIMED ?= bench/test_regression.py
SLOWDOWN ?= min:25%
TABLE := --benchmark-columns=min,median,iqr --benchmark-sort=name

.PHONY: demo test lint verify bench baseline regression

demo: .venv/with-product
	$(BIN)/ennui reproduce

test: .venv/with-dev
	$(TEST)

lint: .venv/with-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

verify: .venv/with-dev
	$(TEST) -m slow

bench: .venv/with-bench
	$(BENCH) --benchmark-quiet bench/test_regression.py bench/test_floors.py bench/test_models.py \
		bench/test_growth.py bench/test_fits.py bench/test_engine.py bench/test_pooling.py

baseline: .venv/with-dev
	$(BENCH) $(TABLE) --benchmark-autosave $(TIMED)

ifeq ($(wildcard .benchmarks/*/*.json),)
regression: baseline
	@echo "There was no saved run, so this one is now the baseline. Run make regression again after a change."
else
regression: .venv/with-dev
	$(BENCH) $(TABLE) --benchmark-compare --benchmark-compare-fail=$(SLOWDOWN) $(TIMED)
endif

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/with-product: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/with-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".[cluster,dev]"
	touch $@

.venv/with-bench: .venv/with-dev
	$(BIN)/pip install --quiet --editable ".[bench]"
	touch $@
