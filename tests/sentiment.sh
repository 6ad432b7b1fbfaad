#!/bin/sh
# sentiment.sh PROGRAM: the example learns made-up sentences, however their file was saved.
set -eu
program=$1
folder=$(mktemp -d)
trap 'rm -r "$folder"' EXIT

# The label is the one word that is "good" or "bad", among up to 20 that say nothing.
awk 'BEGIN {
    for (line = 0; line < 400; line++) {
        label = rand() < 0.5
        count = 1 + int(rand() * 20)
        place = int(rand() * count)
        for (i = 0; i < count; i++)
            printf "%s ", i != place ? "w" int(rand() * 9) : label ? "Good," : "bad"
        print "\t" label
    }
}' >"$folder/plain"
"$program" "$folder/plain" | tee "$folder/expected"
grep -q '320 sentences with 11 different words' "$folder/expected"
grep -Eq 'pass 4: held-out accuracy (9[5-9]|100)' "$folder/expected"

printf '\357\273\277%s' "$(awk '{ printf "%s \r\n\r\n", $0 }' "$folder/plain" | head -c -5)" >"$folder/saved"
"$program" "$folder/saved" | cmp - "$folder/expected"

for line in 'no label' 'spaces 1' 'stars\t5' 'ten\t10' '1'; do
    printf 'fine\t1\r\n\n%b\n' "$line" >"$folder/bad"
    "$program" "$folder/bad" 2>&1 | grep 'bad: line 3: expected a sentence, a tab, and 0 or 1'
done
"$program" /dev/null 2>&1 | grep 'too short: 0 sentences'
