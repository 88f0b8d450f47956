# Each target makes the virtual environment and installs what it needs. ARGS goes to the command.
PYTHON ?= python3
VENV ?= .venv
PORT ?= 8000
ARGS ?=

BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check

# The tests start many processes, each of which would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help demo test lint guards chaos bench install

help:
	@echo "make demo     serve the demo clinic at http://127.0.0.1:$(PORT)/ (PORT=...)"
	@echo "make test     run the tests on SQLite, or on DATABASE_URL and REDIS_URL"
	@echo "make lint     check style, types, layers and migrations"
	@echo "make guards   take out each guard behind the guarantees, and see a test fail (needs DATABASE_URL)"
	@echo "make chaos    break servers and workers under load, and check what was stored"
	@echo "make bench    run the benchmarks"
	@echo "make install  only install the pinned packages into $(VENV)"

demo: export DJANGO_SETTINGS_MODULE := project.settings
demo: $(VENV)/.demo-installed
	$(BIN)/python manage.py migrate --no-input --verbosity 0
	$(BIN)/python manage.py seed_clinic --admin admin --history
	@printf '\nChat:  http://127.0.0.1:$(PORT)/\nAdmin: http://127.0.0.1:$(PORT)/admin/\n\n'
	$(BIN)/daphne --bind 127.0.0.1 --port $(PORT) $(ARGS) project.asgi:application

# Three processes keep two cores busy while tests wait, and PostgreSQL has connections for no more.
test: install
	$(BIN)/python -m pytest --ds tests.settings $(or $(ARGS),--numprocesses 3)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	env -u DATABASE_URL $(BIN)/python -m django makemigrations --check --dry-run --settings tests.settings

guards: install
	$(BIN)/python -m tests.guards $(ARGS)

chaos: install
	$(BIN)/python -m chaos $(ARGS)

bench: install
	$(BIN)/python -m benchmarks $(ARGS)

install: $(VENV)/.installed

$(VENV)/.installed: requirements.txt | $(BIN)/pip
	$(INSTALL) --requirement requirements.txt
	@touch $@

# The demo takes the same versions, but not the test tools, which are most of the download.
$(VENV)/.demo-installed: requirements.txt pyproject.toml | $(BIN)/pip
	$(INSTALL) --constraint requirements.txt --editable ".[anthropic,postgres,redis]" dj-database-url servestatic
	@touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("This needs Python 3.11 or later. Name one with PYTHON=...")'
	$(PYTHON) -m venv $(VENV)
