#!/usr/bin/env bash
# Installs the packages outside the checkout, and uses them as their users would. Takes a Python with `build`.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
python=$1
work=$(mktemp -d)
demo=
trap '[ -z "$demo" ] || kill "$demo"; rm -rf "$work"' EXIT
install() { mkdir "$work/$1" && cd "$work/$1" && echo '{"type": "module"}' >package.json && npm install --silent --no-audit --no-fund "$2"; }

install whole "$work/$(cd "$checkout" && npm pack --silent --ignore-scripts --pack-destination "$work" | tail -1)"
npx joinery demo --exit --data once >/dev/null
test -s once/feed.parquet
node -e 'Promise.all([import("joinery/client"), import("joinery/browser"), import("joinery/core")])'

export JOINERY_READER_KEY=reader JOINERY_KEY=reader
node node_modules/joinery/bin/joinery.cjs demo >/dev/null 2>demo.log &
demo=$!
until grep -q JOINERY_URL= demo.log; do kill -0 "$demo" && sleep 1; done
JOINERY_URL=$(grep -o 'JOINERY_URL=[^ ]*' demo.log | cut -d= -f2)
export JOINERY_URL

mkdir "$work/packed"
install clients "$work/packed/$(cd "$checkout/sdk/js" && npm pack --silent --ignore-scripts --pack-destination "$work/packed" | tail -1)"
test "$(ls node_modules | xargs)" = joinery
cat >pull.ts <<'TS'
import { createClient } from "joinery/client";
const client = createClient();
// @ts-expect-error The schema requires a position.
export const misuse = () => client.impression({ item_id: "a" });
const { rows } = await client.pull("feed", { version: 1, output: "feed.parquet" });
if (rows < 10_000) throw new Error(`Only ${rows} rows`);
TS
"$checkout/node_modules/.bin/tsc" --strict --module nodenext --target es2022 pull.ts
node pull.js

"$python" -m build --wheel --outdir "$work" "$checkout/sdk/python" >/dev/null
"$python" -m venv "$work/venv"
"$work/venv/bin/pip" install --quiet --disable-pip-version-check "$work"/joinery-*.whl
export XDG_CACHE_HOME=$work/cache
"$work/venv/bin/python" -c 'import joinery; assert joinery.Client().dataset("feed", version=1).to_arrow().num_rows > 10_000'
"$python" "$checkout/examples/train.py" | tee trained.txt
"$python" "$checkout/examples/freshness.py"
# Weights bring the predicted rate near the true one, and without them it is far too high.
awk '/^True/ { rate = $4 } /^With w/ { with = $3 } /^Without/ { without = $3 }
  END { exit !(with > 0.85 * rate && with < 1.15 * rate && without > 2 * rate) }' trained.txt
