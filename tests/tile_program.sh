#!/bin/sh
# tile_program.sh ANYRNN: the program's bench and explain take cells written in Tile.
set -eu
anyrnn=$1
cells=$(dirname "$0")/../cells
folder=$(mktemp -d)
trap 'rm -r "$folder"' EXIT
small="--input 3 --hidden 4 --steps 5 --batch 2"

# expect STATUS WORDS ARGUMENT...
expect() {
    wanted=$1 words=$2
    shift 2
    status=0
    # shellcheck disable=SC2086 # several options
    "$anyrnn" "$@" $small >"$folder/said" 2>&1 || status=$?
    if [ "$status" != "$wanted" ] || ! grep -qF -- "$words" "$folder/said"; then
        echo "anyrnn $* exits with $status, expected $wanted and: $words"
        cat "$folder/said"
        exit 1
    fi
}

# One matrix of 16 by 3, over 10 tokens, forward and backward
expect 0 '"flops": 2880,' bench --cell "$cells/sru.tile" --train --json --seconds 0.01
expect 0 '2 x slstm 3>4' bench --cell slstm --layers 2 --carry --seconds 0.01
expect 0 'W_l1_reverse' explain --cell mingru --layers 2 --bidirectional --ragged --train
sed 's/relu/rel/' "$cells/indrnn.tile" >"$folder/wrong.tile"
expect 2 'wrong.tile:4:10: there is no function rel' explain --cell "$folder/wrong.tile"
expect 2 "can't open $folder/none.tile" explain --cell "$folder/none.tile"
expect 0 '"training": true' bench train-24-300 --list --json
expect 2 'expected JOB-BATCH-WIDTH' explain learn-24-300
expect 2 'expected one of indrnn' explain --cell none
