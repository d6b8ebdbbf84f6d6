PYTHON ?= python3
BIN := .venv/bin
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile
DEMO := outputs/demo
SCENE := $(DEMO)/captures/scene_0000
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
	$(BIN)/radnerf synth $(DEMO)/captures --views 60
	$(BIN)/radnerf synth $(DEMO)/corpus --scenes 9 --seed 1
	$(BIN)/ns-train rad-nerf --data $(SCENE) $(INTO_DEMO) --max-seconds 30
	$(BIN)/ns-train nerf-pretrain-small --data $(DEMO)/corpus --pipeline.datamanager.eval-data $(SCENE) $(INTO_DEMO) --max-seconds 30
	$(BIN)/ns-train nerf-finetune --data $(SCENE) $(INTO_DEMO) --max-num-iterations 0
	$(BIN)/radnerf report $(RUNS)/rad-nerf/run $(RUNS)/nerf-pretrain-small/run $(RUNS)/nerf-finetune/run --output $(DEMO)/report.html
	@echo "Neither GNT was trained on that scene. The second has the packaged weights. To look around:"
	@echo "  $(BIN)/ns-viewer --load-config $(RUNS)/rad-nerf/run/config.yml"

gpu-checklist: .venv/installed
	$(BIN)/python -m benchmarks.gpu $(ARGS)

gpu-bundle: .venv/installed
	$(BIN)/python -m benchmarks.gpu_bundle

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
