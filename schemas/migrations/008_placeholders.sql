-- The event was sent with a placeholder such as "undefined" for an id, and is stored without that id. It is not part
-- of the content hash, since the event means the same as one that left the id out.
ALTER TABLE inbox ADD COLUMN IF NOT EXISTS had_placeholder Bool;

ALTER TABLE events ADD COLUMN IF NOT EXISTS had_placeholder Bool CODEC(ZSTD(1));

ALTER TABLE copies ADD COLUMN IF NOT EXISTS had_placeholder Bool CODEC(ZSTD(1));
