# The front door to CMake and the scripts; written for GNU make 3.81. Each target first installs what it lacks.
#
#   make                            build/anneal and build/libanneal
#   make run [MODEL=] [PROMPT=]     downloads a model and streams an answer; with an empty PROMPT, chats
#   make test [STAGES=]             everything that CI checks (docs/testing.md)
#   make lint                       the linters alone
#   make bench [ROWS=] [MODELS=] [THREADS=] [IK_LLAMA=DIR]     anneal beside its peers (docs/performance.md)
#   make install [PREFIX=] [DESTDIR=]
#   make clean                      keeps the Python environment and the benchmark's peers and models

MODEL = HuggingFaceTB/SmolLM2-360M-Instruct
PROMPT = Explain in three sentences why the sky is blue.
PREFIX = /usr/local

# These reach the shell through the environment, so quotes and dollar signs in them stay text.
override MODEL := $(value MODEL)
override PROMPT := $(value PROMPT)
export MODEL PROMPT

.PHONY: all run test lint bench install clean
.NOTPARALLEL:

all:
	@scripts/packages.sh build
	@scripts/build.sh build product

run: all
	@build/anneal run -- "$$MODEL" $${PROMPT:+"$$PROMPT"}

test:
	@scripts/test.sh $(STAGES)

lint:
	@scripts/test.sh lint

bench: all
	@scripts/packages.sh bench
	@scripts/venv.sh requirements-bench-mil.txt
	@scripts/build.sh build bench_programs
	@bench/build-llama.sh build
	@build/venv/bin/python -m bench $(if $(ROWS),--rows "$(ROWS)") $(if $(MODELS),--models "$(MODELS)") \
		$(if $(THREADS),--threads "$(THREADS)") $(if $(IK_LLAMA),--ik-llama "$(IK_LLAMA)")

install: all
	@cmake --install build --prefix "$(PREFIX)"

clean:
	@[ ! -d build ] || find build -mindepth 1 -maxdepth 1 ! -name venv ! -name bench -exec rm -rf {} +
