#!/usr/bin/env node
// Embedded queries run on libuv's pool. It is sized at first use, which loading an ES module already is.
process.env.UV_THREADPOOL_SIZE ??= "16";
void import("../dist/cli/main.js");
