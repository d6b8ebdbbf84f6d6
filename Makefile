PYTHON ?= python3
BIN := .venv/bin
DEMO := outputs/demo
DEMO_RUN := $(DEMO)/scene_0000/rad-nerf/run

.PHONY: test demo gpu-checklist

test: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/pytest

demo: .venv/installed
	rm -rf $(DEMO)
	$(BIN)/radnerf synth $(DEMO)/captures --views 60
	$(BIN)/ns-train rad-nerf --data $(DEMO)/captures/scene_0000 --output-dir $(DEMO) --timestamp run --max-seconds 30
	$(BIN)/ns-eval --load-config $(DEMO_RUN)/config.yml --output-path $(DEMO)/scores.json --render-output-path $(DEMO)/pictures
	@grep -E '"(psnr|ssim|lpips)"' $(DEMO)/scores.json
	@echo "Pictures are in $(DEMO)/pictures. To look around:"
	@echo "  $(BIN)/ns-viewer --load-config $(DEMO_RUN)/config.yml --viewer.websocket-host 127.0.0.1"

gpu-checklist: .venv/installed
	$(BIN)/python -m benchmarks.gpu $(CAPTURES)

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
