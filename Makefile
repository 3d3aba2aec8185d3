# Each target installs what it needs into .venv.
PYTHON ?= python3
BIN := .venv/bin
TEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile -p no:benchmark
BENCH := $(BIN)/pytest --quiet --benchmark-quiet --benchmark-timer=time.process_time

.PHONY: demo test lint verify bench regression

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
	$(BENCH) bench/test_regression.py bench/test_floors.py bench/test_models.py bench/test_growth.py \
		bench/test_fits.py bench/test_engine.py bench/test_pooling.py

regression: .venv/with-dev
	$(BENCH) bench/test_regression.py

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
