PYTHON ?= python3
BIN := .venv/bin

.PHONY: install tools demo compose test lint proto

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

# Programs that some tests need. Those tests skip without them.
tools: .tools/installed

.tools/installed: Makefile
	rm -rf .tools
	micromamba create --yes --quiet --prefix $(CURDIR)/.tools --channel conda-forge \
		buf docker-compose grpcurl kustomize seaweedfs
	touch $@

demo: install
	$(BIN)/sweepzip demo

compose: deploy/compose/.env
	docker compose --file deploy/compose/compose.yaml up --build --detach --wait

deploy/compose/.env:
	umask 077 && for name in STORE_SECRET GRAFANA_PASSWORD; do \
		echo "$$name=$$(od -An -N16 -tx1 /dev/urandom | tr -d ' ')"; done > $@

test: install
	$(BIN)/pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Stubs demand at least the runtime that generated them, so an old generator suits old vehicles.
.venv-proto:
	$(PYTHON) -m venv $@
	$@/bin/pip install --quiet grpcio-tools==1.62.3 'setuptools<80'

proto: .venv-proto
	.venv-proto/bin/python -m grpc_tools.protoc -Iproto --python_out=client --pyi_out=client \
		proto/sweepzip/v1/*.proto
	.venv-proto/bin/python -m grpc_tools.protoc -Iproto --grpc_python_out=client \
		proto/sweepzip/v1/service.proto
