# Makefile: the everyday commands, in front of CMake.
#
#   make                      the libraries, the anyrnn program and the examples, in build/
#   make demo [TEXT=file]     train a character model on a text file, and sample from it
#   make test                 the C tests, the Python tests, lint
#   make test-slow            the rest, in parts: test-long, test-tensorflow, test-sanitized (with
#                             clang), test-threads, test-aarch64, test-windows and test-packages
#   make test-gpu             the C tests on a real GPU; the two above run CUDA on an emulator
#   make lint                 clang-format, clang-tidy, ruff and mypy
#   make wheel-windows        or wheel-aarch64: a cross-built Python package, in build/wheels
#   make bench [ROWS="amp"]   time bench/shapes.tsv beside oneDNN, ONNX Runtime and PyTorch
#                             (ROUNDS=2 is quicker and noisier), or on an NVIDIA GPU beside cuDNN
#                             and PyTorch. DEVICE=cpu, cuda or opencl chooses. For cuda, there are
#                             PRECISIONS=tf32,float16 and SECTIONS=cudnn,plain,eager,loop
#   make bench-contractions   time Tile's contractions beside plain products, on $ANYRNN_DEVICE
#   make bench-onnx           time whole models in ONNX Runtime, with and without our provider
#   make bench-growth         time and memory at ten times the steps and the batch
#   make bench-sizes          time the CPU and its peers at sizes that are not in the suite
#   make bench-gpu-sizes      likewise CUDA and OpenCL, beside cuDNN
#   make bench-threads        time small shapes with each number of threads
#   make bench-streams        only the streams, with which the CPU's benchmark starts
#   make clean

BUILD = build
JOBS = $(shell getconf _NPROCESSORS_ONLN)
# Installed when first needed. Name your own to use them instead.
LINTERS = $(BUILD)/linters
PEERS = $(BUILD)/peers
TENSORFLOW = $(BUILD)/tensorflow
OLD_TENSORFLOW = $(BUILD)/tensorflow-2.10
ONEDNN = $(BUILD)/onednn
CUDA_WHEELS = $(BUILD)/cuda-wheels

MAKEFLAGS += --no-print-directory
.NOTPARALLEL:
.PHONY: all demo test test-slow test-gpu lint bench clean

TOOLCHAIN = gcc libc6-dev cmake
LIBRARIES = libcmocka-dev libcjson-dev
TEST_TOOLS = $(TOOLCHAIN) $(LIBRARIES) ccache
OPENCL = ocl-icd-libopencl1 opencl-c-headers pocl-opencl-icd oclgrind
C_FILES = $(sort $(shell find include src adapters cli examples bench tests -name '*.[ch]' -o -name '*.inc'))
CXX_FILES = $(sort $(shell find src bench tests -name '*.cu' -o -name '*.cuh' -o -name '*.cc' \
	-o -name '*.hh' -o -name '*.cl'))
TIDIED = $(filter-out bench/% tests/tensorflow/% %/neon.c,$(filter %.c,$(C_FILES)))
TENSORFLOW_HEADERS = $(wildcard $(TENSORFLOW)/lib/python*/site-packages/tensorflow/include)
OWN_TEXT = $(wildcard README.md docs/*.md) $(filter-out tests/% bench/%,$(C_FILES))

# $(call configure,folder,options) and $(call build,folder,options)
configure = cmake -B $1 --log-level=WARNING -DCMAKE_RULE_MESSAGES=OFF $2
build = $(configure) && cmake --build $1 --parallel $(JOBS)
# $(call build_for,system)
build_for = scripts/cross-libraries "$(abspath $(BUILD))/$1-libraries" "$(CURDIR)/cmake/$1.cmake" && \
	$(call build,$(BUILD)/$1,$(STRICT) -DCMAKE_TOOLCHAIN_FILE="$(CURDIR)/cmake/$1.cmake" \
	-DCMAKE_FIND_ROOT_PATH="$(abspath $(BUILD))/$1-libraries")
# $(call run_tests,folder,options,wrapper)
run_tests = cd $1 && $3 ctest --output-on-failure --no-tests=error --parallel $(JOBS) $2
# $(call tidy,build folder,files,options)
tidy = echo $2 | xargs -n 1 -P $(JOBS) clang-tidy --quiet -p $1 $3 --extra-arg=-fno-caret-diagnostics
# The Python package is tested and timed as users get it: built into a wheel and installed.
install_into = $1/bin/python -m pip install --quiet --no-deps --force-reinstall \
	--config-settings=build-dir=$(abspath $(BUILD))/wheel .
install_package = $(call install_into,$(PEERS))
# $(call test_tensorflow,environment,markers). pytest uses one core, so two of them run side by side.
test_tensorflow = $1/bin/python -m pytest --quiet tests/tensorflow -m $2

STRICT = -DANYRNN_WERROR=ON -DANYRNN_TESTS=ON
# The builds share their compiled kernels.
TESTED = $(STRICT) -DANYRNN_KERNEL_CACHE="$(abspath $(BUILD))/kernels"
WITH_NVRTC = -DANYRNN_CUDA_TOOLKIT="$$(scripts/toolkit $(CUDA_WHEELS))"
SANITIZERS = address,undefined
SLOW_TO_EMULATE = apply|cases|differences|reuse|sizes|threads
GPU_RESULTS = $(BUILD)/bench/gpu.json
SMALL_ROWS = amp vad denoise infer-1-100 infer-1-200 infer-3-100
BENCH = -S bench -DONEDNN="$(abspath $(ONEDNN))"

all:
	@$(call build,$(BUILD))

# TEXT comes through the environment, where no character of a file's name is special.
demo: export TEXT_FILE = $(value TEXT)
demo:
	@scripts/need $(TOOLCHAIN)
	@$(call build,$(BUILD))
	@$(BUILD)/char_lm $(if $(value TEXT),"$$TEXT_FILE",$(OWN_TEXT))

# Most of the builds below differ only in their folder, so they share their objects.
test test-% wheel-%: export CMAKE_C_COMPILER_LAUNCHER = ccache
test test-% wheel-%: export CCACHE_DIR ?= $(abspath $(BUILD))/ccache
test test-% wheel-%: export SKBUILD_CMAKE_DEFINE = ANYRNN_WERROR=ON

test-build:
	@scripts/need $(TEST_TOOLS) $(OPENCL) g++ clang qemu-user
	@scripts/toolkit $(CUDA_WHEELS) >/dev/null
	@$(call build,$(BUILD),$(TESTED) $(WITH_NVRTC))

# Installing leaves the processors mostly idle, so it goes beside the C tests.
test: test-build
	scripts/side-by-side "$(call run_tests,$(BUILD),--label-exclude slow)" \
		"scripts/venv $(PEERS) tests/python/requirements.txt && scripts/tensorflow $(TENSORFLOW)"
	@$(install_package) && $(call install_into,$(TENSORFLOW))
	scripts/side-by-side "$(PEERS)/bin/python -m pytest --quiet" \
		"$(call test_tensorflow,$(TENSORFLOW),'not slow')"
	@$(MAKE) lint

SLOW_PARTS = test-long test-tensorflow test-sanitized test-threads test-aarch64 test-windows \
	test-packages
.PHONY: test-build $(SLOW_PARTS)
test-slow: $(SLOW_PARTS)

test-long: test-build
	$(call run_tests,$(BUILD),--label-regex slow)

test-tensorflow:
	@scripts/need $(TEST_TOOLS)
	@scripts/tensorflow $(TENSORFLOW) && scripts/tensorflow "$(abspath $(OLD_TENSORFLOW))" 2.10
	@$(call install_into,$(TENSORFLOW)) && $(call install_into,$(OLD_TENSORFLOW))
	scripts/side-by-side "$(call test_tensorflow,$(TENSORFLOW),slow)" \
		"$(call test_tensorflow,$(OLD_TENSORFLOW),'not once')"

test-sanitized:
	@scripts/need $(TEST_TOOLS) clang libclang-rt-dev
	@$(call build,$(BUILD)/sanitized,$(TESTED) -DCMAKE_C_COMPILER=clang -DANYRNN_SANITIZE=$(SANITIZERS))
	export TEST_PART=0/5 && $(call run_tests,$(BUILD)/sanitized,--label-exclude 'slow|once')

test-threads:
	@scripts/need $(TEST_TOOLS)
	@$(call build,$(BUILD)/threads,$(TESTED) -DANYRNN_SANITIZE=thread) --target thread_tests
	$(call run_tests,$(BUILD)/threads,--label-regex threads)

test-aarch64: wheel-aarch64
	@scripts/need qemu-user clang-tidy
	@$(call build_for,aarch64)
	@$(call tidy,$(BUILD)/aarch64,src/device/cpu/kernels/neon.c)
	export TEST_PART=0/11 && $(call run_tests,$(BUILD)/aarch64,--label-exclude 'slow|once' \
		--exclude-regex '^($(SLOW_TO_EMULATE))$$')
	qemu-aarch64 -L /usr/aarch64-linux-gnu $(BUILD)/aarch64/anyrnn check --isa neon --part 0/3

test-windows: wheel-windows
	@scripts/need wine wine64 clang-tidy
	@$(call build_for,windows)
	@$(call tidy,$(BUILD)/windows,src/base/system_windows.c,--extra-arg=-w)
	export TEST_PART=0/5 WINEPATH="$(abspath $(BUILD))/windows-libraries/bin" && \
		$(call run_tests,$(BUILD)/windows,--label-exclude 'slow|once',$(CURDIR)/scripts/with-wine)

test-packages: test-build
	@scripts/need python3-venv git pkg-config
	python3 tests/package/interface.py $(BUILD)/libanyrnn.so
	tests/package/installed.sh $(BUILD)
	tests/package/python.sh

.PHONY: wheel-aarch64 wheel-windows
wheel-aarch64:
	@scripts/need $(TEST_TOOLS) gcc-aarch64-linux-gnu libc6-dev-arm64-cross
	@scripts/cross-wheel aarch64 linux_aarch64 "$(abspath $(BUILD))"
wheel-windows:
	@scripts/need $(TEST_TOOLS) gcc-mingw-w64-x86-64-posix
	@scripts/cross-wheel windows win_amd64 "$(abspath $(BUILD))"

# The folder holds all that the tests need, so it can also be carried to a machine without cmocka.
test-gpu:
	@scripts/need $(TEST_TOOLS)
	@$(call build,$(BUILD),$(TESTED)) --target gpu_tests
	$(BUILD)/gpu-tests/run

# clang-tidy sees headers and .inc files through the sources that include them. bench/onednn.c needs
# oneDNN's headers, so it is seen only once `make bench` has installed them; neon.c is seen with the
# cross build of test-slow. Likewise, tests/tensorflow is seen once `make test` has installed
# TensorFlow, and bench/gpu where there is a CUDA toolkit with cuDNN.
lint:
	@scripts/need $(TOOLCHAIN) $(LIBRARIES) clang-format clang-tidy
	@scripts/venv $(LINTERS) scripts/lint-requirements.txt
	@echo clang-format && clang-format --dry-run --Werror $(C_FILES) $(CXX_FILES)
	@$(call configure,$(BUILD)/lint,$(STRICT)) && $(call configure,$(BUILD)/bench,$(BENCH))
	@echo clang-tidy && $(call tidy,$(BUILD)/lint,$(TIDIED))
	@$(call tidy,$(BUILD)/bench,$(filter-out bench/onednn.c,$(wildcard bench/*.c)) \
		$(if $(wildcard $(ONEDNN)/include),bench/onednn.c) \
		$$(grep -q bench/gpu $(BUILD)/bench/compile_commands.json && echo bench/gpu/*.c))
	$(if $(TENSORFLOW_HEADERS),clang-tidy --quiet tests/tensorflow/*.c -- -std=c11 \
		-fno-caret-diagnostics -isystem $(firstword $(TENSORFLOW_HEADERS)))
	$(LINTERS)/bin/ruff check
	$(LINTERS)/bin/ruff format --check
	$(LINTERS)/bin/mypy

.PHONY: bench-cpu bench-cuda bench-opencl bench-contractions bench-growth bench-onnx bench-peers \
	bench-gpu-peers bench-gpu-sizes bench-sizes bench-streams bench-threads
bench: DEVICE = $(if $(shell nvidia-smi --list-gpus 2>/dev/null | grep ^GPU),cuda,cpu)
bench:
	@$(MAKE) bench-$(or $(filter cpu cuda opencl,$(DEVICE)),$(error DEVICE is '$(DEVICE)', expected cpu or cuda or opencl))

# This needs no network if PEERS names an environment with PyTorch and scikit-build-core.
bench-gpu-peers:
	@scripts/need $(TOOLCHAIN)
	@$(PEERS)/bin/python -c 'import scikit_build_core, torch' 2>/dev/null || \
		scripts/venv $(PEERS) bench/gpu/requirements.txt
	@$(call build,$(BUILD)/bench,$(BENCH) \
		-DCUDNN="$$(echo $(abspath $(PEERS))/lib/python*/site-packages/nvidia/cudnn)") --target gpu opencl

bench-cuda: bench-gpu-peers
	@$(install_package) --no-build-isolation --no-index
	@$(PEERS)/bin/python bench/gpu_compare.py --anyrnn $(BUILD)/bench/anyrnn/anyrnn \
		--gpu $(BUILD)/bench/gpu/gpu $(PRECISIONS:%=--precisions %) $(SECTIONS:%=--sections %) \
		--save $(GPU_RESULTS) --chart docs/speed-gpu.svg $(ROWS)

bench-gpu-sizes: bench-gpu-peers
	@$(PEERS)/bin/python bench/gpu_sizes.py --anyrnn $(BUILD)/bench/anyrnn/anyrnn \
		--gpu $(BUILD)/bench/gpu/gpu --opencl $(BUILD)/bench/opencl $(PRECISIONS:%=--precisions %)

bench-opencl:
	@scripts/need $(TOOLCHAIN)
	@$(PEERS)/bin/python -c 'import scikit_build_core, torch' 2>/dev/null || \
		scripts/venv $(PEERS) bench/gpu/requirements.txt
	@$(call build,$(BUILD)/bench,$(BENCH)) --target opencl contractions anyrnn_cli
	@$(install_package) --no-build-isolation --no-index
	@$(PEERS)/bin/python bench/opencl_compare.py --anyrnn $(BUILD)/bench/anyrnn/anyrnn \
		--opencl $(BUILD)/bench/opencl --contractions $(BUILD)/bench/contractions \
		$(addprefix --load ,$(wildcard $(GPU_RESULTS))) $(ROWS)

bench-contractions:
	@scripts/need $(TOOLCHAIN)
	@$(call build,$(BUILD)/bench,$(BENCH)) --target contractions
	@$(BUILD)/bench/contractions

bench-threads:
	@scripts/need $(TOOLCHAIN)
	@$(call build,$(BUILD)/bench,$(BENCH)) --target threads
	@$(BUILD)/bench/threads $(or $(ROUNDS),31) $(or $(ROWS),$(SMALL_ROWS))

bench-growth: all
	@python3 bench/growth.py --anyrnn $(BUILD)/anyrnn $(ROUNDS:%=--rounds %) $(ROWS)

bench-onnx:
	@scripts/need $(TOOLCHAIN)
	@scripts/venv $(PEERS) bench/requirements.txt
	@$(install_package)
	@$(PEERS)/bin/python bench/onnx_models.py

bench-peers:
	@scripts/need $(TOOLCHAIN)
	@scripts/onednn "$(abspath $(ONEDNN))"
	@scripts/venv $(PEERS) bench/requirements.txt
	@$(call build,$(BUILD))
	@$(call build,$(BUILD)/bench,$(BENCH))

bench-sizes: bench-peers
	@$(install_package)
	@$(PEERS)/bin/python bench/sizes.py --anyrnn $(BUILD)/anyrnn --onednn $(BUILD)/bench/onednn \
		$(ROUNDS:%=--rounds %)

bench-streams: bench-peers
	@$(PEERS)/bin/python bench/streams.py --anyrnn $(BUILD)/anyrnn --onednn $(BUILD)/bench/onednn \
		$(ROUNDS:%=--rounds %) $(ROWS)

bench-cpu: bench-streams
	@$(install_package)
	@$(PEERS)/bin/python bench/compare.py --anyrnn $(BUILD)/anyrnn --onednn $(BUILD)/bench/onednn \
		--machine $(BUILD)/bench/machine $(ROUNDS:%=--rounds %) --chart docs/speed.svg $(ROWS)

clean:
	rm -rf $(BUILD) .mypy_cache .ruff_cache bench/__pycache__
