# Each target builds .venv/ first if it has to.
BIN := .venv/bin

.PHONY: demo test lint docs record parity-table setup

demo: setup
	$(BIN)/causal-parity demo

test: setup
	$(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=worksteal $(PYTEST_FLAGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: setup
	$(BIN)/mkdocs build --strict

parity-table: setup
	$(BIN)/pytest --require-r --parity-table --numprocesses=auto --maxprocesses=4 parity_tests

record: setup
	$(BIN)/causal-parity doctor
	rm -rf parity_tests/recorded
	$(BIN)/python -m causal_parity.demo.record
	$(BIN)/pytest --record --numprocesses=auto --maxprocesses=4 parity_tests

setup:
	@sh scripts/setup.sh
