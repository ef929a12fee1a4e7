PYTHON ?= python3
CORES ?= 8
BIN := .venv/bin
READY := .venv/.ready

.PHONY: run setup test test-all lint bench counts lock slurm-check

run: $(READY)
	$(BIN)/snakemake --cores $(CORES)

setup: $(READY)

# uv installs ten times faster than pip. Where it cannot reach the index, pip takes over.
$(READY): requirements.lock pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "fairbandit needs Python 3.11 or later: make PYTHON=python3.11")'
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv \
		&& $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python -r requirements.lock -e . \
		|| $(BIN)/python -m pip install --quiet -r requirements.lock -e .
	$(BIN)/python -m compileall -q workflow
	$(BIN)/python -c 'from fairbandit.studies.simulation import compile_kernels; compile_kernels()'
	touch $@

test: $(READY)
	$(BIN)/pytest -n 2 --dist loadgroup -m "not slow"

test-all: $(READY)
	$(BIN)/pytest -n 2 --dist loadgroup

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/snakefmt --check Snakefile rules

bench: $(READY)
	$(BIN)/python -m benchmarks $(PARTS)

slurm-check: $(READY)
	$(BIN)/python -m pip install --quiet -e '.[slurm]'
	scripts/slurm-check

counts: $(READY)
	$(BIN)/snakemake --cores 1 counts
	cp results/counts/*.json resources/counts/

# Names and versions only: no download addresses.
lock: $(READY)
	{ head -n 1 requirements.lock; $(BIN)/uv pip compile --quiet pyproject.toml --extra test --extra lint \
		--universal --python-version 3.11 --no-header --no-annotate; } > requirements.lock.new
	mv requirements.lock.new requirements.lock
