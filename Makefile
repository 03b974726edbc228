# Each target first installs whatever it needs, and says what that is. See docs/install.md.
VENV ?= .venv
JOBS ?= $(shell nproc)
PYTHON := $(abspath $(VENV))/bin/python
export PYTHONPATH := $(CURDIR)/build/python

.PHONY: build demo tile-ops test test-full asan tsan sanitize lint wheel configure setup

build: configure
	cmake --build --preset release --parallel $(JOBS) --target stile_cli python_package

demo: build
	PATH="$(CURDIR)/build:$$PATH" "$(PYTHON)" examples/demo.py

tile-ops: build
	"$(PYTHON)" src/ops/tile_ops/kernels/export.py

test: export STILE_CACHE_DIR ?= $(CURDIR)/build/kernel-cache
test: configure
	cmake --build --preset release --parallel $(JOBS)
	ctest --preset release --parallel $(JOBS)
	@awk '/ Testing: /{name=$$3} /SKIPPED . [0-9]+ test/{print name ": " $$4 " skipped"}' build/Testing/Temporary/LastTest.log
	"$(PYTHON)" -m pytest --numprocesses $(JOBS) --maxprocesses 4 --dist loadfile

test-full: export STILE_TEST_FULL = 1
test-full: test

# They find NVIDIA's wheels where `setup` links them.
asan tsan: export STILE_CACHE_DIR ?= $(CURDIR)/build/kernel-cache
asan tsan: export CUDA_PATH ?= $(CURDIR)/build/cuda
asan tsan: setup
	cmake --preset $@
	cmake --build --preset $@ --parallel $(JOBS)
	ctest --preset $@ --parallel $(JOBS)

sanitize: asan tsan

lint: build
	scripts/setup.sh $(VENV) clang-format-14 clang-tidy-22
	scripts/lint.sh "$(PYTHON)" $(JOBS)

wheel: setup
	"$(PYTHON)" -m pip wheel --no-deps --wheel-dir dist .

configure: setup
	cmake --preset release -DPython_EXECUTABLE="$(PYTHON)" -DSTILE_PYTHON=ON -DSTILE_TESTS=ON

setup:
	@scripts/setup.sh $(VENV)
