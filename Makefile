PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint setup up down

demo: setup
	$(BIN)/fce demo
	@if [ -t 0 ] && [ -t 1 ]; then \
		$(BIN)/fce run demo --recipe probe && $(BIN)/fce dashboard --open; \
	fi

test: setup
	$(BIN)/python -m compileall -q fce_core fce_cli flows dashboard  # for the many processes that tests start
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

up:
	$(PYTHON) infra/write_secrets.py .env
	mkdir -p data
	docker compose up --build --detach
	@echo "Dashboard: http://127.0.0.1:8501  Prefect: http://127.0.0.1:4200  Passwords: .env"

down:
	docker compose --profile gpu down

setup: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	@echo "Installing into .venv. The first time takes a few minutes."
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	@touch $@
