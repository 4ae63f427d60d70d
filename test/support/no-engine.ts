// The unit tier loads this in place of the engine: see vitest.config.js.
throw new Error("A unit test cannot use the engine. Put a test that needs a store outside test/unit.");
