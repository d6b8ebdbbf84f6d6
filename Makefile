PYTHON ?= python3
BIN := .venv/bin
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile
DEMO := outputs/demo
PHOTOS := $(DEMO)/photographs
RUNS := $(DEMO)/runs
INTO_DEMO := --output-dir $(DEMO) --experiment-name runs --timestamp run

.PHONY: test quick demo gpu-checklist gpu-bundle

test: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(PYTEST)

quick: .venv/installed
	$(PYTEST) -m "not slow"

demo: .venv/installed
	rm -rf $(DEMO)
	$(BIN)/radnerf synth $(DEMO)/captures --views 48
	mv $(DEMO)/captures/scene_0000/images $(PHOTOS)
	rm -r $(DEMO)/captures
	$(BIN)/ns-train rad-nerf --data $(PHOTOS) $(INTO_DEMO) --max-seconds 30
	$(BIN)/radnerf video $(RUNS)/rad-nerf/run $(DEMO)/video.mp4
	$(BIN)/radnerf export $(RUNS)/rad-nerf/run $(DEMO)/scene.html
	$(BIN)/ns-train nerf-finetune --data $(PHOTOS) $(INTO_DEMO) --max-num-iterations 0
	$(BIN)/radnerf report $(RUNS)/rad-nerf/run $(RUNS)/nerf-finetune/run --output $(DEMO)/report.html
	@echo "Open video.mp4, scene.html and report.html in $(DEMO). The GNT was not trained on this scene. To look around:"
	@echo "  $(BIN)/ns-viewer --load-config $(RUNS)/rad-nerf/run/config.yml"

gpu-checklist: .venv/installed
	$(BIN)/python -m benchmarks.gpu $(ARGS)

gpu-bundle: .venv/installed
	$(BIN)/python -m benchmarks.gpu_bundle

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
