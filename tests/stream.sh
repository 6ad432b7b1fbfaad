#!/bin/sh
# stream.sh PROGRAM [size]: the example filters frames; or it is small, and links only what it uses.
set -eu
program=$1
folder=$(mktemp -d)
trap 'rm -r "$folder"' EXIT
cd "$folder"

if [ "${2:-}" = size ]; then
    nm "$program" >symbols
    grep -q ar_portable_stream symbols
    if grep -E 'cuda|opencl|ar_cpu_device|_float64$|anyrnn_differentiate' symbols; then
        exit 1
    fi
    strip -o stripped "$program"
    wc -c stripped
    # The rest of 500 KB is for a static C library and cJSON: musl and that add 93 KB.
    exec test "$(wc -c <stripped)" -lt 407000
fi

# h' = relu(2 x + h / 2). Floats are little-endian.
one='\000\000\200\077' two='\000\000\000\100' half='\000\000\000\077'
header='{"__metadata__":{"anyrnn.format":"1","anyrnn.cell":"rnn_relu","anyrnn.biases":"none",
"anyrnn.input_size":"1","anyrnn.hidden_size":"1","anyrnn.layers":"1"},
"weight_ih_l0":{"dtype":"F32","shape":[1,1],"data_offsets":[0,4]},
"weight_hh_l0":{"dtype":"F32","shape":[1,1],"data_offsets":[4,8]}}'
printf "\\000\\002\\000\\000\\000\\000\\000\\000%-512s$two$half" "$header" >model

for weights in float32 float16 int8; do
    printf "$one$two$half" | "$program" model $weights >output
    test "$(od -An -tf4 output | xargs printf '%.3f ')" = '2.000 5.000 3.500 '
done

refuses() {
    words=$1
    shift
    if "$program" "$@" 2>message; then
        exit 1
    fi
    grep "$words" message
}
printf 'abc' | refuses 'ends within a frame' model
refuses missing missing </dev/null
refuses Usage model int4 </dev/null
