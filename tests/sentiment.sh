#!/bin/sh
# sentiment.sh PROGRAM: the example learns made-up sentences, however their file was saved.
set -eu
program=$1
folder=$(mktemp -d)
trap 'rm -r "$folder"' EXIT

# The label is the one word that is "good" or "bad", among others that say nothing. Each awk has its
# own rand().
awk 'function draw(count) { state = (state * 75 + 74) % 65537; return state % count }
BEGIN {
    for (line = 0; line < 400; line++) {
        label = draw(2)
        count = line % 50 ? 1 + draw(5) : 20
        place = draw(count)
        for (i = 0; i < count; i++)
            printf "%s ", i != place ? "w" draw(9) : label ? "Good," : "bad"
        print "\t" label
    }
}' >"$folder/plain"
"$program" "$folder/plain" | tee "$folder/expected"
grep -q '320 sentences with 11 different words' "$folder/expected"
grep -Eq 'pass 4: held-out accuracy (9[5-9]|100)' "$folder/expected"

# A byte-order mark, quotes, CRLF, blank lines and no final newline
awk -F '\t' '{ printf "%s\"%s\"\t\"%s\" ", (NR > 1 ? "\r\n\r\n" : "\357\273\277"), $1, $2 }' \
    "$folder/plain" >"$folder/saved"
"$program" "$folder/saved" | cmp - "$folder/expected"

for line in 'no label' 'spaces 1' 'stars\t5' 'ten\t10' '1'; do
    printf 'fine\t1\r\n\n%b\n' "$line" >"$folder/bad"
    "$program" "$folder/bad" 2>&1 | grep 'bad: line 3: expected a sentence, a tab, and 0 or 1'
done
"$program" /dev/null 2>&1 | grep 'too short: 0 sentences'
