# Each target does its own set-up: a virtual environment in .venv, and a build in build/dev.

PYTHON ?= python3
VENV := .venv
export PATH := $(CURDIR)/$(VENV)/bin:$(PATH)
export PYTHONPATH := $(CURDIR)/python:$(CURDIR)/bench
export ORT_DISABLE_TELEMETRY := 1

CCACHE := $(shell command -v ccache)

.PHONY: build
build: build/dev/build.ninja
	cmake --build --preset dev

build/dev/build.ninja:
	cmake --preset dev $(if $(CCACHE),-DCMAKE_CXX_COMPILER_LAUNCHER=$(CCACHE))
