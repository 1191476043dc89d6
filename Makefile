# A sourced ROS fixes the Python. Otherwise .python-version names the newest that Open3D and rclpy are built for.
PYTHON ?= $(or $(if $(ROS_DISTRO),,$(shell command -v python$(file < .python-version))),python3)
VENV ?= .venv
DISTRO ?= kilted
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --disable-pip-version-check --quiet --constraint tools/constraints.txt
# With ROS sourced, use it. Without, the tests bring their own.
HAS_ROS := $(shell $(PYTHON) -c 'import rclpy' 2>/dev/null && echo yes)

.PHONY: demo test lint pytest docs libraries compiler

demo: $(VENV)/installed  ## Run both jobs on generated data; pictures land in pointtta_demo/
	$(BIN)/pointtta demo --overwrite

test: lint pytest

lint: $(VENV)/installed-tools
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports
	$(BIN)/mypy

pytest: $(VENV)/installed-tools $(VENV)/installed-ros
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(ARGS)

docs: $(VENV)/installed  ## Write docs/settings.md and config/*.yaml from the settings
	$(BIN)/python -m tools.write_settings

libraries:  # for venv, and what Open3D links to
	@tools/system_packages.sh python3-venv libegl1 libgl1 libgomp1 libusb-1.0-0

compiler:  # for the tests' ROS messages, and for pyjpegls where it has no wheel
	@tools/system_packages.sh cmake g++ python3-dev

$(VENV)/pyvenv.cfg: | libraries compiler
	$(PYTHON) -m venv $(if $(HAS_ROS),--system-site-packages) $(VENV)

$(VENV)/installed: setup.py tools/constraints.txt | $(VENV)/pyvenv.cfg
	@echo "Installing into $(VENV); torch makes this take a few minutes"
	$(PIP) --editable .
	@touch $@

$(VENV)/installed-tools: $(VENV)/installed
	$(PIP) --editable '.[test,lint]'
	@touch $@

$(VENV)/installed-ros: tools/ros_runtime.sh | $(VENV)/installed-tools
	$(if $(HAS_ROS),,tools/ros_runtime.sh $(VENV) $(DISTRO))
	@touch $@
