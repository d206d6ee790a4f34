# The front door to CMake and the scripts; written for GNU make 3.81. Each target first installs what it lacks.
#
#   make [ANNEAL_ANE=OFF]           build/anneal and build/libanneal
#   make run [MODEL=] [PROMPT=]     downloads a model and streams an answer; with an empty PROMPT, chats
#   make test [STAGES=]             everything that CI checks (docs/testing.md)
#   make test-full                  the same, with the sweeps that are too slow for CI
#   make fleet [MODEL=] [PORT=]     Redis, a front and two workers on loopback (docs/fleet.md)
#   make mlx                        the MLX plug-in, which plain make also builds on Apple silicon
#   make static                     build/libanneal-static.a, with jansson, utf8proc and PCRE2 inside
#   make build/tests/anneal-double  the command line on a test double of the Neural Engine
#   make fuzz [FUZZ_SECONDS=] [TARGETS=]     libFuzzer on every parser, for ten minutes each
#   make soak [MINUTES=]            mixed work on a server, which must not grow
#   make lint                       the linters alone
#   make bench [ROWS=] [MODELS=] [THREADS=] [IK_LLAMA=DIR]     anneal beside its peers (docs/performance.md)
#   make install [PREFIX=] [DESTDIR=]
#   make package [URL=]             a Debian package, tarballs, a Homebrew formula and checksums (docs/install.md)
#   make clean                      keeps the Python environment and the benchmark's peers and models

MODEL = HuggingFaceTB/SmolLM2-360M-Instruct
PROMPT = Explain in three sentences why the sky is blue.
PREFIX = /usr/local
PORT = 8080

# These reach the shell through the environment, so quotes and dollar signs in them stay text.
override MODEL := $(value MODEL)
override PROMPT := $(value PROMPT)
export MODEL PROMPT

.PHONY: all mlx static build/tests/anneal-double run fleet test test-full fuzz soak lint bench install package clean
.NOTPARALLEL:

all:
	@scripts/packages.sh build
	@scripts/build.sh build product $(if $(ANNEAL_ANE),-DANNEAL_ANE=$(ANNEAL_ANE))
	@[ "$$(uname -sm)" != "Darwin arm64" ] || scripts/build-mlx.sh || echo "anneal works without MLX; make mlx tries again." >&2

mlx: all
	@scripts/build-mlx.sh

static: all
	@scripts/bundle.sh

build/tests/anneal-double:
	@scripts/packages.sh build test
	@scripts/build.sh build anneal-double -DANNEAL_ANE=ON

run: all
	@if [ -n "$$PROMPT" ]; then build/anneal run -- "$$MODEL" "$$PROMPT" </dev/null; else build/anneal run -- "$$MODEL"; fi

fleet: all
	@scripts/fleet.sh "$(PORT)" $${MODEL:+"$$MODEL"}

test:
	@scripts/test.sh $(STAGES)

test-full:
	@ANNEAL_TEST_FULL=1 scripts/test.sh $(STAGES)

fuzz:
	@scripts/fuzz.sh $(or $(FUZZ_SECONDS),600) $(TARGETS)

soak: all
	@scripts/packages.sh python
	@python3 -m bench.soak $(MINUTES)

lint:
	@scripts/test.sh lint

bench: all
	@scripts/packages.sh bench
	@scripts/daemons.sh redis-server
	@scripts/venv.sh requirements-bench-mil.txt
	@scripts/build.sh build bench_programs
	@bench/build-llama.sh build
	@build/venv/bin/python -m bench $(if $(ROWS),--rows "$(ROWS)") $(if $(MODELS),--models "$(MODELS)") \
		$(if $(THREADS),--threads "$(THREADS)") $(if $(IK_LLAMA),--ik-llama "$(IK_LLAMA)")

install: all
	@cmake --install build --prefix "$(PREFIX)"

package: all
	@scripts/package.sh build build/packages $(URL)

clean:
	@[ ! -d build ] || find build -mindepth 1 -maxdepth 1 ! -name venv ! -name bench -exec rm -rf {} +
