PYTHON ?= python3
BUF ?= buf
KIT_PYTHON ?= 3.12
KIT_MACHINE ?= x86_64
BIN := .venv/bin
UV := $(BIN)/uv
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder
PROTOS := $(wildcard protos/headsmith/v1/*.proto)
KERNELS := $(wildcard $(addprefix shared/headsmith_shared/cpu/kernels/*.,c h toml))
PROTOC := $(BIN)/python -m grpc_tools.protoc --proto_path=protos \
	--plugin=$(BIN)/protoc-gen-mypy --plugin=$(BIN)/protoc-gen-mypy_grpc
generate = $(PROTOC) $(foreach kind,python grpc_python mypy mypy_grpc,--$(kind)_out=$(1)) $(PROTOS) \
	--include_source_info --descriptor_set_out=$(1)/headsmith/v1/descriptors.binpb

.PHONY: run test test-system install lint lint-web wordpress examples check-install bench bench-corpus bench-evaluator bench-training gpu-kit gpu-check protos constraints pin-release

run: .venv/can-suggest
	@$(BIN)/headsmith suggest examples/article.txt

test: install
	$(PYTEST) -m 'not system'

test-system: install
	$(PYTEST) -m system

install: .venv/installed

lint: install lint-web
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BUF) lint protos
	$(BUF) format --diff --exit-code protos
	@fresh=$$(mktemp -d) && trap 'rm -r "$$fresh"' EXIT && $(call generate,$$fresh) && \
	diff -r -x '*.proto' -x '__*' "$$fresh/headsmith/v1" protos/headsmith/v1 || \
	{ echo "The generated code is out of date: run make protos" >&2; exit 1; }

lint-web: .ci/eslint/node_modules
	$</.bin/eslint --config .ci/eslint/eslint.config.js $$(git ls-files '*.js')
	find integrations -name '*.php' -print0 | xargs -0 -n 1 php -l >/dev/null
	phpcs --standard=PSR12 --extensions=php integrations

.ci/eslint/node_modules: .ci/eslint/package-lock.json
	cd .ci/eslint && npm ci --no-audit --no-fund

# The plug-in, as WordPress's "Upload Plugin" takes it.
wordpress:
	mkdir -p dist
	cd integrations/wordpress && $(PYTHON) -m zipfile --create $(CURDIR)/dist/headsmith.zip headsmith

examples:
	cd examples/cms-go && $(BUF) generate && go build
	cd examples/cms-node && npm ci --no-audit --no-fund

check-install: install
	.ci/check-install

bench: install .venv-peer/installed
	$(BIN)/python -m benchmarks.speed.generation --peer-python .venv-peer/bin/python $(BENCH_FLAGS)
	$(BIN)/python -m benchmarks.speed.load $(LOAD_FLAGS)

# The wheels that gpu-check needs on an offline Linux machine that has Python, torch and NumPy.
gpu-kit: | $(UV)
	rm -rf .gpu-kit
	$(BIN)/python -m pip download --quiet --no-deps --only-binary :all: --dest .gpu-kit \
		--python-version $(KIT_PYTHON) $(foreach libc,_2_28 _2_17 2014,--platform manylinux$(libc)_$(KIT_MACHINE)) \
		--constraint constraints.txt --requirement benchmarks/gpu/kit.txt
	$(BIN)/python benchmarks/gpu/only_english.py .gpu-kit

gpu-check:
	PYTHON=$(PYTHON) benchmarks/gpu/run $(GPU_FLAGS)

bench-corpus: install
	$(BIN)/python -m benchmarks.speed.corpus $(or $(ARCHIVE),$(error Give ARCHIVE=a folder of articles))

bench-evaluator: install
	$(BIN)/python -m benchmarks.speed.evaluator $(BENCH_FLAGS)

bench-training: install
	$(BIN)/python -m benchmarks.speed.training $(or $(CORPUS),$(error Give CORPUS=a prepared corpus))

protos: install
	$(call generate,protos)

# Records what a release promises, for tests/release to hold every later one to.
pin-release: install
	$(BIN)/python -m tests.release.pin $(or $(COMMIT),HEAD)

# Keeps the pins that still fit. To move them all: make constraints UPGRADE=--upgrade
constraints: $(UV)
	$(UV) pip compile --quiet --universal --python-version 3.11 --all-extras --group dev \
		--no-header --no-annotate $(UPGRADE) pyproject.toml --output-file constraints.txt

$(UV):
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv

# Only what suggesting needs. UV_TORCH_BACKEND=cpu leaves out torch's CUDA libraries too.
.venv/can-suggest: pyproject.toml constraints.txt $(KERNELS) | $(UV)
	$(UV) pip install --python .venv --compile-bytecode --constraint constraints.txt --editable .
	@touch $@

.venv/installed: pyproject.toml constraints.txt $(KERNELS) | $(UV)
	$(UV) pip install --python .venv --compile-bytecode --constraint constraints.txt \
		--group dev --editable '.[all]'
	$(BIN)/python -m compileall -q cli protos services shared workflows
	@touch $@ .venv/can-suggest

# The last transformers with group beam search built in needs older libraries than ours.
.venv-peer/installed: benchmarks/speed/peer-requirements.txt constraints.txt | $(UV)
	$(UV) venv --clear --python .venv .venv-peer
	$(UV) pip install --python .venv-peer "$$(grep '^torch==' constraints.txt)" --requirement $<
	@touch $@
