#!/bin/sh
# older_processors.sh ANYRNN: on an emulated processor, only its own instructions are chosen and run.
set -eu

# expect PROCESSOR INSTRUCTION-SETS REFUSED CASES
expect() {
    run="qemu-x86_64 -cpu $1"
    OCL_ICD_VENDORS=none $run "$anyrnn" devices | grep -x " *instruction sets: $2"
    $run "$anyrnn" check --part "$4"
    $run "$anyrnn" check --isa "$3" 2>&1 | grep "$3.*$2"
}

anyrnn=$1
expect core2duo portable avx2 3/149
expect IvyBridge portable avx2 4/149 # has AVX
# No streams here: QEMU, unlike a processor, flushes float16's denormals to zero as it widens them.
expect Haswell 'avx2 portable' avx512 3/9999
