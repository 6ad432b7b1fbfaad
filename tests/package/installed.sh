#!/bin/sh
# installed.sh BUILD: installs that build, and uses it from outside the checkout.
set -eu
root=$(cd "$(dirname "$0")/../.." && pwd)
folder=$(mktemp -d)
trap 'rm -r "$folder"' EXIT
cmake --install "$1" --prefix "$folder/first" >/dev/null
cd "$folder"
mv first prefix
libraries=$(dirname "$(find "$folder/prefix" -name libanyrnn.a)")
export PKG_CONFIG_PATH="$libraries/pkgconfig"
cp "$root"/examples/char_lm* "$root/examples/first_lstm.c" "$root/tests/package/CMakeLists.txt" .

prefix/bin/anyrnn --version | grep -F "$(pkg-config --modversion anyrnn)"
readelf -d "$libraries/libanyrnn.so" | grep -F 'soname: [libanyrnn.so.0]'

for header in prefix/include/anyrnn/*.h; do
    for language in 'c -std=c11' 'c++ -std=c++11'; do
        # shellcheck disable=SC2046,SC2086 # lists of words
        cc -x $language -pedantic -Wall -Wextra -Werror -fsyntax-only \
            $(pkg-config --cflags anyrnn) "$header"
    done
done

# shellcheck disable=SC2046
cc -O1 char_lm.c $(pkg-config --cflags --libs anyrnn) -lm -Wl,-rpath,"$libraries" -o char_lm
head -c 5200 char_lm.c >text
./char_lm text | grep -i held-out

echo '#include <miopen/miopen.h>
int main(void) { miopenHandle_t handle; return miopenCreate(&handle) || miopenDestroy(handle); }' >miopen.c

cmake -B build -DCMAKE_PREFIX_PATH="$folder/prefix" >/dev/null
cmake --build build >/dev/null
build/with_miopen
expected=$(build/with_anyrnn)
rm "$libraries"/libanyrnn.so*
# shellcheck disable=SC2046
cc first_lstm.c $(pkg-config --static --cflags --libs anyrnn) -o with_pkg_config
[ -n "$expected" ] && [ "$(build/with_static)" = "$expected" ] && [ "$(./with_pkg_config)" = "$expected" ]
