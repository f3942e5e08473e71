# shellcheck shell=sh
# For `lint`: sets `target`, and puts the pinned tools on the PATH.
target=$(cd ../.. && mkdir -p "${CARGO_TARGET_DIR:-target}" && cd "${CARGO_TARGET_DIR:-target}" && pwd)
if ! cmp -s requirements.txt "$target/python/requirements.txt"; then
    python3 -m venv "$target/python"
    "$target/python/bin/pip" install -q --disable-pip-version-check -r requirements.txt
    cp requirements.txt "$target/python"
fi
PATH=$target/python/bin:$PATH
