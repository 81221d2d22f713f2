# Every target does its own set-up: a virtual environment in .venv and a build in build/dev.

PYTHON ?= python3
LLVM ?= 22
VENV := $(CURDIR)/.venv
PIP := $(VENV)/bin/python -m pip --disable-pip-version-check
PYTEST := $(VENV)/bin/python -m pytest -q -n auto -rfEs
CCACHE := $(shell command -v ccache)
CONFIGURE := cmake --preset dev $(if $(CCACHE),-DCMAKE_CXX_COMPILER_LAUNCHER=$(CCACHE))
ORT_HEADERS := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/sardonyx/onnxruntime-cpp/include

export PATH := $(VENV)/bin:$(PATH)
export ORT_DISABLE_TELEMETRY := 1
# ccache needs this to work with a precompiled header.
export CCACHE_SLOPPINESS := pch_defines,time_macros

.PHONY: reduced test-reduced dist
.PHONY: module ort-headers bench-tiles bench-language bench-operators gpu-check
.PHONY: demo build test test-models test-clients test-quick-clients test-packaging test-neon bench lint format clean
.PHONY: test-windows bench-windows
.PHONY: test-ray test-build-image test-vulkan
.PHONY: demo-web test-web bench-web
.PHONY: test-limits sanitize fuzz soak macos

demo: module
	@echo "==> Running examples/semantic_search.py; the first run downloads its model (90 MB)"
	@$(VENV)/bin/python examples/semantic_search.py

demo-web: web
	@echo "==> Building examples/web; the first run downloads its model (23 MB)"
	@examples/web/serve $(ARGS)

# The Python package alone. `build` goes on from it, and compiles none of it again.
module: build/dev/build.ninja
	@echo "==> Compiling the engine and its Python module; the first time takes several minutes"
	@cmake --build --preset dev --target sardonyx_native

build: build/dev/with-tests
	@echo "==> Compiling the engine, its libraries and the C++ tests"
	@cmake --build --preset dev

# The tests that reach kernels run again at each lower instruction set that this machine has. Extensions, such as
# avx2_vnni, change only tiles, which tile_test covers.
test: build $(VENV)/extra-test
	ctest --preset dev
	$(PYTEST)
	for isa in $$($(VENV)/bin/python -c \
	    "from sardonyx import _native; print(*[s for s in _native.supported_instruction_sets() if '_' not in s][:-1])"); do \
	  echo "SARDONYX_ISA=$$isa"; \
	  SARDONYX_ISA=$$isa $(PYTEST) tests/python/ops tests/python/rules tests/python/backend || exit 1; \
	done

test-models: build $(VENV)/extra-test
	$(VENV)/bin/python -m pytest -q -m "" tests/models

# On the system's first device, and then on conda-forge's lavapipe, which is newer than Debian's.
VULKAN_TESTS := ctest --preset dev -R vulkan && \
  $(VENV)/bin/python -m pytest -q -m "" tests/python/vulkan tests/models/test_vulkan.py
test-vulkan: build $(VENV)/extra-test
	$(VULKAN_TESTS)
	driver=$$(PYTHONPATH=bench $(VENV)/bin/python -m zoo.lavapipe) && export VK_DRIVER_FILES=$$driver && $(VULKAN_TESTS)

# A software Vulkan driver and the validation layer, for a system that lacks them.
LAVAPIPE := $(CURDIR)/build/lavapipe
WITH_VULKAN := test test-models test-vulkan sanitize test-clients test-quick-clients test-windows
$(WITH_VULKAN): $(LAVAPIPE)/ready
$(WITH_VULKAN): export LD_LIBRARY_PATH := $(LAVAPIPE)/lib$(addprefix :,$(LD_LIBRARY_PATH))
$(WITH_VULKAN): export XDG_DATA_DIRS := $(or $(XDG_DATA_DIRS),/usr/local/share:/usr/share):$(LAVAPIPE)/share

$(LAVAPIPE)/ready: tools/unpack-lavapipe
	tools/unpack-lavapipe $(LAVAPIPE)
	touch $@

# ARGS=--time-clients also prints the table of clients in docs/users/performance.md.
test-clients: build $(VENV)/extra-test
	$(VENV)/bin/python -m pytest -q -m "" tests/clients $(ARGS)

test-quick-clients: build $(VENV)/extra-test
	$(VENV)/bin/python -m pytest -q tests/clients

test-packaging: build dist $(VENV)/extra-test
	$(VENV)/bin/python -m pytest -q -m heavy tests/packaging

test-ray: module $(VENV)/extra-test $(VENV)/extra-ray
	tools/loopback-only $(VENV)/bin/python -m pytest -q -m heavy tests/cluster

test-build-image: $(VENV)/extra-test
	tools/test-build-image

test-neon: build $(VENV)/extra-test
	tools/test-neon

test-web: web $(VENV)/extra-test $(VENV)/extra-browser
	tools/test-wasm-kernels
	$(VENV)/bin/python -m pytest -q -rfEs tests/web $(ARGS)

test-windows: $(VENV)/extra-test
	tools/test-windows $(ARGS)

test-limits: build $(VENV)/extra-test
	$(VENV)/bin/python -m pytest -q -m "" tests/python/api/test_limits.py

sanitize: build/asan/build.ninja build/tsan/build.ninja $(VENV)/extra-test
	cmake --build build/asan
	tools/sanitize asan
	cmake --build build/tsan
	tools/sanitize tsan

fuzz: build build/asan/build.ninja $(VENV)/extra-test
	cmake --build build/asan --target model_fuzzer
	tools/fuzz $(or $(MINUTES),30)

soak: module $(VENV)/extra-test
	$(VENV)/bin/python tests/python/soak.py $(ARGS)

bench: module $(VENV)/extra-bench
	$(VENV)/bin/python bench/run.py $(or $(ARGS),--full)

bench-language: module $(VENV)/extra-bench
	PYTHONPATH=bench $(VENV)/bin/python -m language $(ARGS)

bench-operators: module $(VENV)/extra-bench
	PYTHONPATH=bench $(VENV)/bin/python -m operators $(ARGS)

bench-web: web module $(VENV)/extra-bench $(VENV)/extra-browser
	PYTHONPATH=bench $(VENV)/bin/python -m web $(ARGS)

bench-windows: module $(VENV)/extra-bench
	PYTHONPATH=bench $(VENV)/bin/python tools/windows_wheel.py build/windows/wheels
	$(VENV)/bin/python bench/under_wine.py $(ARGS)

# It downloads no model, and its peers are those that are installed.
gpu-check: module $(VENV)/extra-onnx
	PYTHONPATH=bench $(VENV)/bin/python -m gpu_check $(ARGS)

bench-tiles: build/dev/with-tests
	@cmake --build --preset dev --target tile_bench
	build/dev/tests/cpp/tile_bench $(ARGS)

# See docs/users/reduced-builds.md. Reading models and checking their results take the full build.
# Compilers' environments export a TARGET of their own, so only one on the command line counts.
reduced: export SARDONYX_REDUCED_TARGET := $(if $(filter command line,$(origin TARGET)),$(TARGET))
reduced: $(if $(MODELS),build $(filter web,$(TARGET)),$(VENV)/ready)
	@PYTHONPATH=tools:bench $(VENV)/bin/python -m reduction.make

test-reduced: build $(VENV)/extra-test
	$(VENV)/bin/python -m pytest -q -m heavy tests/packaging/test_reduced.py

# See docs/users/install.md. ARGS="linux musl" builds only those parts.
dist: $(VENV)/extra-dist
	PYTHONPATH=bench $(VENV)/bin/python tools/dist.py $(ARGS)

# See docs/users/browser.md.
.PHONY: web
web: $(VENV)/ready
	@tools/build-web

# The library for both kinds of Mac, cross-compiled. See docs/users/macos.md.
macos: $(VENV)/ready
	tools/build-macos $(if $(CCACHE),-DCMAKE_CXX_COMPILER_LAUNCHER=$(CCACHE))

CXX_FILES = $(shell git ls-files '*.cc' '*.h')

lint: build/dev/with-tests $(VENV)/extra-lint $(VENV)/extra-test
	clang-format-$(LLVM) --dry-run --Werror $(CXX_FILES)
	ruff format --check
	ruff check
	mypy
	tools/lint-web
	mypy --platform win32 --cache-dir .mypy_cache/win32 python/sardonyx
	@cmake --build --preset dev --target build.ninja # Brings the commands that clang-tidy reads up to date.
	$(VENV)/bin/python tools/other_systems.py build/dev
	$(VENV)/bin/python tools/tidy.py clang-tidy-$(LLVM) build/dev

format: $(VENV)/extra-lint
	clang-format-$(LLVM) -i $(CXX_FILES)
	ruff format
	tools/lint-web --fix

clean:
	rm -rf build python/sardonyx/_native*.so

# The package is installed in place and without compiling; `build` puts the extension module beside its sources.
INSTALL_IN_PLACE := $(PIP) install -q -Cwheel.cmake=false -Ceditable.mode=inplace -e

$(VENV)/ready: pyproject.toml
	@echo "==> Installing the build tools and the package's requirements in .venv"
	@test -x $(VENV)/bin/python || $(PYTHON) -m venv $(VENV)
	@$(PIP) install -q "pip>=23.1"
	@$(INSTALL_IN_PLACE) ".[build,examples]"
	@command -v cmake >/dev/null || $(PIP) install -q cmake
	@command -v ninja >/dev/null || $(PIP) install -q ninja
	@touch $@

$(VENV)/extra-%: $(VENV)/ready
	@echo "==> Installing the requirements of the extra '$*' in .venv"
	@$(INSTALL_IN_PLACE) ".[$*]"
	@touch $@

# Where they cannot be had, the tests that need them say that they are skipped, and the next run tries again.
$(ORT_HEADERS): | $(VENV)/ready
	@echo "==> Fetching ONNX Runtime's headers, which the tests of the C ABI compile against"
	-@$(INSTALL_IN_PLACE) ".[headers]" && $(VENV)/bin/python tools/fetch_ort_headers.py $@

ort-headers: $(ORT_HEADERS)
	@test -d $<

build/dev/build.ninja: | $(VENV)/ready
	@echo "==> Configuring build/dev"
	@$(CONFIGURE) -DSARDONYX_TESTS=OFF

build/dev/with-tests: CMakePresets.json $(ORT_HEADERS) | build/dev/build.ninja
	@echo "==> Adding the C++ tests to build/dev"
	@$(CONFIGURE)
	@touch $@

build/asan/build.ninja build/tsan/build.ninja: build/%/build.ninja: | $(VENV)/ready $(ORT_HEADERS)
	@test -f "$$(clang++-$(LLVM) -print-file-name=libclang_rt.$*-$$(uname -m).so)" || \
	  { echo "This needs Clang and its runtimes: apt-get install clang-$(LLVM) libclang-rt-$(LLVM)-dev"; exit 1; }
	cmake --preset $* -DCMAKE_CXX_COMPILER=clang++-$(LLVM) $(if $(CCACHE),-DCMAKE_CXX_COMPILER_LAUNCHER=$(CCACHE))
