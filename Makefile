PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint bench

install: .venv/installed

# The offbeat/ folder of links lets mypy and editors follow setuptools' package-dir mapping.
.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --editable ".[demo,viz,test]"
	mkdir -p offbeat
	for folder in online storage daemon; do ln -sfn ../$$folder offbeat/$$folder; done
	touch $@

demo: install
	$(BIN)/offbeat demo

# Many tests spend their time waiting for a daemon or a broker, so three workers suit even two cores.
test: install
	$(BIN)/offbeat compile
	$(BIN)/pytest -q --numprocesses 3 --dist loadfile --no-loadscope-reorder --durations 10

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# DATA=DIR adds public data; see docs/speed.md.
bench: install
	$(BIN)/pip install --quiet --disable-pip-version-check --editable ".[bench]"
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/python -u -m benchmarks $(if $(DATA),--data $(DATA))
